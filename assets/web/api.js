// Calls the server, and asks for the key when it wants one.

import { byId } from "./dom.js";

const KEY = "crossfind-key";
const UNREACHABLE = "The server cannot be reached.";

export class ApiError extends Error {
  constructor(message, status = 0, content = null) {
    super(message);
    Object.assign(this, { status, content });
  }
}

export const key = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export function forgetKey() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

export const route = (name, action = "") => `/collections/${encodeURIComponent(name)}${action && `/${action}`}`;

function outcome(status, content) {
  if (status < 300 && content) return content;
  if (status === 401) askForKey();
  throw new ApiError(content?.error?.message ?? `The server answered ${status}.`, status, content);
}

export async function call(path, { body, signal, version, method = body ? "POST" : "GET" } = {}) {
  const headers = { ...(key() && { Authorization: `Bearer ${key()}` }), ...(version && { "If-Match": `"${version}"` }) };
  const reply = await fetch(path, { method, body: JSON.stringify(body), headers, signal }).catch(() => {
    throw new ApiError(UNREACHABLE);
  });
  return outcome(reply.status, await reply.json().catch(() => null));
}

// fetch cannot report an upload's progress.
export async function upload(path, form, signal, onProgress) {
  const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
  const abort = () => request.abort();
  request.open("POST", path);
  if (key()) request.setRequestHeader("Authorization", `Bearer ${key()}`);
  request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
  // Once it is all sent, the server will start a job, which only the reply can name.
  request.upload.onload = () => {
    signal.removeEventListener("abort", abort);
    onProgress(1);
  };
  signal.addEventListener("abort", abort);
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(form);
  });
  signal.removeEventListener("abort", abort);
  if (!request.status) throw new ApiError(UNREACHABLE);
  return outcome(request.status, request.response);
}

function askForKey() {
  if (key()) byId("key-hint").textContent = "That key was refused. Try another.";
  byId("key-form").hidden = false;
  byId("key").focus();
}

export function onKey(retry) {
  // Anything else cannot go in a header, and fetch would fail as if the server were down.
  Object.assign(byId("key"), { pattern: "[ -~]+", title: "Printable ASCII characters only" });
  byId("key-form").addEventListener("submit", (event) => {
    event.preventDefault();
    forgetKey();
    (byId("remember")?.checked ? localStorage : sessionStorage).setItem(KEY, byId("key").value.trim());
    byId("key").value = "";
    event.target.hidden = true;
    retry();
  });
}
