// Sends a few files, or a note, as one job. It goes on trying while the server is away.

import { call, route, upload } from "./api.js";

const PASSING = [0, 401, 408, 429, 502, 503, 504];
const LONGEST_PAUSE_MS = 5000;

function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, milliseconds);
    signal.addEventListener("abort", resolve, { once: true });
  });
}

function asForm(tasks) {
  const form = new FormData();
  const items = tasks.map(({ name, file, id, keep_metadata_from, facts }) => {
    const sendable = file.name.replace(/["\\\r\n]|%(?=22|0[ad])/gi, "_").trim();
    form.append("file", file, sendable);
    // A task's name has the folders that it was chosen with.
    return { filename: sendable, id, keep_metadata_from, from_folder: name.includes("/"), metadata: { _file: facts } };
  });
  form.append("items", JSON.stringify(items));
  return form;
}

async function post(tasks, signal, onProgress) {
  const [{ destination, note }] = tasks;
  // It is made once, so that a collection that is deleted meanwhile stays so.
  if (!destination.exists) await call(route(destination.name), { method: "PUT", signal });
  destination.exists = true;
  if (signal.aborted) throw Object.assign(new Error("Cancelled"), { status: 0 });
  const path = route(destination.name, "add?wait=false&create=false&deduplicate=true");
  if (!note) return upload(path, asForm(tasks), signal, onProgress);
  if (navigator.onLine) onProgress(1);
  return call(path, { body: { items: [note] } });
}

// A file that has been moved or changed fails just as a cut connection does.
const isReadable = ({ file }) => !file || file.slice(0, 1).arrayBuffer().then(() => true, () => false);

// `report(tasks, changes)` hears of each step. A task ends as stored, duplicate, failed, cancelled or unknown.
export async function send(batch, signal, report) {
  let tasks = batch;
  let mayHaveArrived = false;
  for (let attempt = 0; tasks.length && !signal.aborted; attempt++) {
    const isRepeat = mayHaveArrived;
    try {
      report(tasks, { state: "sending" });
      const { job, duplicates } = await post(tasks, signal, (share) => {
        mayHaveArrived ||= share === 1;
        report(tasks, { share, message: "" });
      });
      const stored = (index) => ({ state: "stored", job, index, share: null, message: "", isCancelling: signal.aborted });
      return tasks.forEach((task, index) => report([task], duplicates.includes(index) ? { state: isRepeat ? "added" : "duplicate" } : stored(index)));
    } catch (error) {
      if (tasks.length > 1 && [400, 413].includes(error.status)) {
        for (const task of tasks) await send([task], signal, report);
        return;
      }
      if (!PASSING.includes(error.status)) {
        const message = error.status === 404 ? "Its collection has been deleted." : error.message;
        return report(tasks, { state: "failed", message, canRetry: ![400, 413].includes(error.status) });
      }
      const readable = await Promise.all(tasks.map(isReadable));
      report(tasks.filter((_, place) => !readable[place]), { state: "failed", message: "It can no longer be read. Choose it again." });
      tasks = tasks.filter((_, place) => readable[place]);
      report(tasks, { share: null, message: `${error.message} Trying again.` });
      if (!signal.aborted) await pause(Math.min(500 * 2 ** attempt, LONGEST_PAUSE_MS), signal);
    }
  }
  report(tasks, { state: mayHaveArrived ? "unknown" : "cancelled" });
}
