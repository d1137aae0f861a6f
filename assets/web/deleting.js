// Deleting files, with a short time to undo it. The server is told only once that time is over, so an undo has nothing to
// restore. If the browser dies first, nothing is deleted.

import { call, route } from "./api.js";
import { identity, isWatched, nameOf } from "./hits.js";
import { attempt, toast } from "./notices.js";
import { edited } from "./server.js";
import { redraw } from "./state.js";
import { counted } from "./ui.js";
import { requestsFor, withCompanions } from "./selection-requests.js";

const UNDO_MS = 10_000;
const RELOADING_MS = 2000;
const LARGEST_PARTING_BYTES = 60_000; // A browser sends no more than 64 KiB for a page that has closed.

const hidden = new Set();
let pending = null;
let sending = Promise.resolve();

export const isDeleted = (hit) => hidden.size > 0 && hidden.has(identity(hit));

function end() {
  const ended = pending;
  pending = null;
  clearTimeout(ended.timer);
  ended.dismiss();
  return ended;
}

function show(files) {
  for (const file of files) hidden.delete(identity(file));
  redraw();
}

function undo() {
  const { files, onUndo } = end();
  show(files);
  onUndo?.();
}

const isSmall = ({ requests }) => new Blob([JSON.stringify(requests)]).size < LARGEST_PARTING_BYTES;

// Ends the time for an undo. Resolves once the server has answered.
export function finishDeleting() {
  if (!pending) return sending;
  const [keepalive, { files, requests }] = [isSmall(pending), end()];
  const send = ({ collection, ...body }) => call(route(collection, "delete"), { body, keepalive });
  return (sending = attempt(async () => {
    const failed = (await Promise.allSettled(requests.map(send))).find(({ reason }) => reason);
    await edited();
    setTimeout(show, failed ? 0 : RELOADING_MS, files);
    if (failed) throw Object.assign(new Error(`${described(files)} could not be deleted. ${failed.reason.message}`), { status: -1 });
  }));
}

export const described = (files) => (files.length > 1 ? counted(files.length, files.some(({ isFolder }) => isFolder) ? "item" : "file") : `“${nameOf(files[0])}”`);

export async function deleteFiles(files, onUndo) {
  const requests = await withCompanions(requestsFor(files));
  finishDeleting();
  for (const file of files) hidden.add(identity(file));
  const dismiss = toast(`Deleted ${described(files)}.${files.some(isWatched) ? " Watched files stay on their disk." : ""}`, { label: "Undo", run: undo });
  pending = { files, requests, onUndo, dismiss, timer: setTimeout(finishDeleting, UNDO_MS) };
}

// A phone may end a hidden page without warning.
document.addEventListener("visibilitychange", () => document.hidden && finishDeleting());
addEventListener("pagehide", finishDeleting);
addEventListener("beforeunload", (event) => pending && !isSmall(pending) && event.preventDefault());
addEventListener("keydown", (event) => {
  if (pending && event.key === "z" && (event.ctrlKey || event.metaKey) && !event.target.closest("input, textarea")) undo();
});
