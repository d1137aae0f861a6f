// Messages: toasts about what was just done, and banners about the state of the server.

import { known, listId, redraw, state } from "./state.js";
import { Button, IconButton, Link, html } from "./ui.js";

const TOAST_MS = 5000;
const AWAY = "The server cannot be reached. Is crossfind running? This page will carry on when it is back.";
const LOADING = "The model is loading. A first start downloads it, which takes a few minutes. Search will work when it is ready.";
const ROLES = { embedding: "the embedding model", speech: "the speech model", rerank: "the reranker" };
const ABOUT_FILES = ["folder_unavailable", "files_missing"];

let toasts = [];

// Returns a function that removes the toast. A toast with an action stays until that function is called.
export function toast(text, action) {
  const own = { text, action };
  toasts.push(own);
  redraw();
  const remove = () => {
    toasts = toasts.filter((each) => each !== own);
    redraw();
  };
  if (!action) setTimeout(remove, TOAST_MS);
  return remove;
}

let failure = null;

export function complain(error) {
  failure = error && { text: error.message, isOfConnection: error.status === 0, list: listId(), looks: known.looks };
  redraw();
}

// Runs an action of the user's. Its error stays in view until an action succeeds, or the user moves on.
export async function attempt(action) {
  try {
    await action();
    complain(null);
  } catch (error) {
    if (error.status === undefined) reportError(error);
    complain(error);
  }
}

export function Toasts() {
  // The second look is the first that surely began after the failure.
  if (failure && (failure.list !== listId() || (failure.isOfConnection && known.looks > failure.looks + 1))) failure = null;
  const shown = toasts.map(({ text, action }) => html`<p key=${text} class="toast"><span>${text}</span>${action && html`<${Button} class="link" onClick=${action.run}>${action.label}<//>`}</p>`);
  return html`<div class="toasts">
    <div aria-live="polite">${shown}</div>
    ${failure && html`<p class="toast failed" role="alert"><span>${failure.text}</span><${IconButton} icon="close" label="Dismiss" onClick=${() => complain(null)} /></p>`}
  </div>`;
}

const megabytes = (bytes) => Math.round(bytes / 1e6).toLocaleString();

function Download({ model, role, bytes, total_bytes: total }) {
  const title = `Downloading ${ROLES[role]}`;
  const amount = total ? `${megabytes(bytes)} of ${megabytes(total)} MB` : `${megabytes(bytes)} MB so far`;
  return html`<p class="notice download">${title}, ${model}: ${amount}<progress aria-label=${title} ...${total && { max: total, value: bytes }} /></p>`;
}

function Problem({ kind, message }) {
  const details = state().view !== "activity" && html` <${Link} to=${{ view: "activity" }}>Details<//>`;
  return html`<p class="notice warning">${message}${ABOUT_FILES.includes(kind) && " Nothing has been erased: its files can still be found, but not opened."}${details}</p>`;
}

export function Banners() {
  const { status, fault, problems = [], downloads = [] } = known.health ?? { status: "ok" };
  const message = known.isAway ? AWAY : ({ ok: "", loading: LOADING }[status] ?? `The device is failing: ${fault}`);
  return html`<div class="banners">
    ${message && html`<p id="server" class="notice" role="alert">${message}</p>`}
    <div id="downloads">${downloads.map((download) => html`<${Download} ...${download} />`)}</div>
    <div id="problems" aria-live="polite">${problems.filter(({ kind }) => kind !== "queue_paused").map((problem) => html`<${Problem} ...${problem} />`)}</div>
  </div>`;
}
