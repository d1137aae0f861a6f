// Calls the server, with the key that this browser holds.

const KEY = "crossfind-key";
const UNREACHABLE = "The server cannot be reached.";
const STALL_MS = 30_000;

export class ApiError extends Error {
  constructor(message, status = 0, content = null) {
    super(message);
    Object.assign(this, { status, content });
  }
}

// Anything else cannot go in a header, and fetch would fail as if the server were down.
export const KEY_RULE = { pattern: "[ -~]+", title: "Printable ASCII characters only" };

// Has the event "refused" whenever the server wants another key.
export const keyEvents = new EventTarget();

export const key = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export function forgetKey() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

export function keepKey(token, isRemembered) {
  forgetKey();
  (isRemembered ? localStorage : sessionStorage).setItem(KEY, token.trim());
}

export const route = (name, action = "") => `/collections/${encodeURIComponent(name)}${action && `/${action}`}`;

const authorization = () => key() && { Authorization: `Bearer ${key()}` };

function refusal(status, content) {
  if (status === 401) keyEvents.dispatchEvent(new Event("refused"));
  return new ApiError(content?.error?.message ?? `The server answered ${status}.`, status, content);
}

// Resolves to the reply itself, if it is a success.
export async function request(path, { body, headers, method = body ? "POST" : "GET", ...options } = {}) {
  const reply = await fetch(path, { method, body: JSON.stringify(body), headers: { ...authorization(), ...headers }, ...options }).catch(() => {
    throw new ApiError(UNREACHABLE);
  });
  if (!reply.ok) throw refusal(reply.status, await reply.json().catch(() => null));
  return reply;
}

export async function call(path, options) {
  return (await request(path, options)).json().catch(() => {
    throw new ApiError(UNREACHABLE);
  });
}

// fetch cannot report an upload's progress.
export async function upload(method, path, body, signal, onProgress) {
  const sending = Object.assign(new XMLHttpRequest(), { responseType: "json" });
  const abort = () => sending.abort();
  // A phone that leaves its network gets no error, only silence.
  let stall = setTimeout(abort, STALL_MS);
  const disarm = () => {
    clearTimeout(stall);
    signal.removeEventListener("abort", abort);
  };
  sending.open(method, path);
  if (key()) sending.setRequestHeader("Authorization", authorization().Authorization);
  sending.upload.onprogress = (event) => {
    clearTimeout(stall);
    stall = setTimeout(abort, STALL_MS);
    onProgress(event.loaded / event.total);
  };
  // Once it is all sent, the server will start a job, which only the reply can name.
  sending.upload.onload = () => {
    if (method === "POST") disarm();
    onProgress(1);
  };
  signal.addEventListener("abort", abort);
  await new Promise((resolve) => {
    sending.onloadend = resolve;
    sending.send(body);
  });
  disarm();
  if (!sending.status) throw new ApiError(UNREACHABLE);
  if (sending.status >= 300 || !sending.response) throw refusal(sending.status, sending.response);
  return sending.response;
}
