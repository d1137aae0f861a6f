// Calls the server, and asks for the key when it wants one.

import { byId } from "./dom.js";

const KEY = "crossfind-key";

export class ApiError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

export async function call(path, { body, signal } = {}) {
  const key = sessionStorage.getItem(KEY);
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  if (body) headers["Content-Type"] = "application/json";
  let reply;
  try {
    reply = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  } catch {
    throw new ApiError("The server cannot be reached. Is crossfind running?");
  }
  const content = await reply.json().catch(() => null);
  if (reply.ok && content) return content;
  if (reply.status === 401) {
    askForKey();
    throw new ApiError(key ? "That key was refused. Try another." : "This server needs its API key.", 401);
  }
  throw new ApiError(content?.error?.message ?? `The server answered ${reply.status}.`, reply.status);
}

function askForKey() {
  if (!byId("key-form").hidden) return;
  byId("key-form").hidden = false;
  byId("key").focus();
}

export function onKey(retry) {
  // Anything else cannot go in a header, and fetch would fail as if the server were down.
  Object.assign(byId("key"), { pattern: "[ -~]+", title: "Printable ASCII characters only" });
  byId("key-form").addEventListener("submit", (event) => {
    event.preventDefault();
    sessionStorage.setItem(KEY, byId("key").value.trim());
    event.target.reset();
    event.target.hidden = true;
    retry();
  });
}
