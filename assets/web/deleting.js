// Deleting files, with a short time to undo it. The server is told only once that time is over, so an undo has nothing to
// restore. If the browser dies first, nothing is deleted.

import { call, route } from "./api.js";
import { about, fileName, identity, isInside, isRow, isWatched, nameOf } from "./hits.js";
import { attempt, toast } from "./notices.js";
import { edited } from "./server.js";
import { redraw } from "./state.js";
import { counted } from "./ui.js";
import { requestsFor, withCompanions } from "./selection-requests.js";

const UNDO_MS = 10_000;
const RELOADING_MS = 2000;
const LARGEST_PARTING_BYTES = 60_000; // A browser sends no more than 64 KiB for a page that has closed.

const hidden = new Map();
let hiddenFolders = [];
let pending = null;
let sending = Promise.resolve();

export const isDeleted = (hit) => hidden.size > 0 && (hidden.has(identity(hit)) || isInside(hit, hiddenFolders));

function end() {
  const ended = pending;
  pending = null;
  clearTimeout(ended.timer);
  ended.dismiss();
  return ended;
}

// `hiddenFolders` is kept beside `hidden`, because every tile is checked against it at each redraw.
function setHidden(files, isHidden) {
  for (const file of files) {
    if (isHidden) hidden.set(identity(file), file);
    else hidden.delete(identity(file));
  }
  hiddenFolders = [...hidden.values()].filter(({ isFolder }) => isFolder);
}

function show(files) {
  setHidden(files, false);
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

export function described(files) {
  const [only] = files;
  if (files.length > 1) return counted(files.length, files.some((file) => file.isFolder || isRow(file)) ? "item" : "file");
  if (only.rows) return `${counted(only.rows, "row")} of “${fileName(only)}”`;
  return isRow(only) && !only.selection ? `a row of “${fileName(only)}”` : `“${nameOf(only)}”`;
}

export async function deleteFiles(files, onUndo) {
  const chosen = requestsFor(files);
  const requests = await withCompanions(chosen);
  const companions = requests.slice(chosen.length).flatMap(({ ids }) => ids).filter((id) => !files.some((file) => file.id === id));
  finishDeleting();
  setHidden(files, true);
  const also = [companions.length && counted(companions.length, "companion file"), files.some((file) => about(file).kind === "mail") && "any attachments"].filter(Boolean).join(" and ");
  const dismiss = toast(`Deleted ${described(files)}${also && `, with ${also}`}.${files.some(isWatched) ? " Watched files stay on their disk." : ""}`, { label: "Undo", run: undo });
  pending = { files, requests, onUndo, dismiss, timer: setTimeout(finishDeleting, UNDO_MS) };
}

// A phone may end a hidden page without warning.
document.addEventListener("visibilitychange", () => document.hidden && finishDeleting());
addEventListener("pagehide", finishDeleting);
addEventListener("beforeunload", (event) => pending && !isSmall(pending) && event.preventDefault());
addEventListener("keydown", (event) => {
  if (pending && event.key === "z" && (event.ctrlKey || event.metaKey) && !event.target.closest("input, textarea")) undo();
});
