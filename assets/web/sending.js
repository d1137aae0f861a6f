// Sends a few files as one job. It goes on trying while the server is away.

import { call, route, upload } from "./api.js";
import { finishDeleting } from "./deleting.js";
import { checksum } from "./unsaved.js";

export const PIECE_BYTES = 4 << 20; // A larger file goes in pieces, so that a cut connection costs only the last piece.
const SAMPLED_BYTES = 1 << 16;
const PASSING = [0, 401, 408, 429, 502, 503, 504];
const LONGEST_PAUSE_MS = 5000;

function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, milliseconds);
    signal.addEventListener("abort", resolve, { once: true });
  });
}

function described({ name, file, id, keep_metadata_from, facts }) {
  const filename = file.name.replace(/["\\\r\n]|%(?=22|0[ad])/gi, "_").trim();
  // A task's name has the folders that it was chosen with. The file's time dates it if nothing in the file does.
  const modified_at = file.lastModified > 0 && !facts.path ? new Date(file.lastModified).toISOString().replace(/\.\d+Z$/, "Z") : undefined;
  return { filename, id, keep_metadata_from, from_folder: name.includes("/"), metadata: { _file: { ...facts, modified_at } } };
}

function asForm(tasks) {
  const [form, items] = [new FormData(), tasks.map(described)];
  tasks.forEach(({ file }, place) => form.append("file", file, items[place].filename));
  form.append("items", JSON.stringify(items));
  return form;
}

// The same file gets the same id, so its upload also goes on after a reload, once the file is chosen again.
async function uploadId(file) {
  const ends = new Blob([file.name, file.slice(0, SAMPLED_BYTES), file.slice(-SAMPLED_BYTES)]);
  return [file.size, file.lastModified, checksum(new Uint8Array(await ends.arrayBuffer()))].join("-");
}

// The server has more or less of the upload than the page thought, as after a lost reply or a restart.
const isOutOfStep = ({ content }) => ["offset", "upload"].includes(content?.error?.param);

async function sendInPieces(task, addPath, signal, onProgress) {
  const [{ file, destination }, id] = [task, await uploadId(task.file).catch(() => "unreadable")];
  const path = route(destination.name, `uploads/${id}`);
  try {
    let { size } = await call(path, { signal });
    while (size < file.size) {
      const [offset, piece] = [size, file.slice(size, size + PIECE_BYTES)];
      signal.throwIfAborted();
      ({ size } = await upload("PATCH", `${path}?offset=${offset}`, piece, signal, (share) => onProgress((offset + share * piece.size) / (file.size + 1))));
    }
    signal.throwIfAborted();
  } catch (error) {
    if (!signal.aborted) throw error;
    call(path, { method: "DELETE" }).catch(() => {}); // Otherwise the server discards it after a day.
    throw cancelled();
  }
  onProgress(1);
  return call(addPath, { body: { items: [{ ...described(task), upload: id }] } });
}

const cancelled = () => Object.assign(new Error("Cancelled"), { status: 0 });

async function post(tasks, signal, onProgress) {
  const [{ destination, file }] = tasks;
  await finishDeleting(); // Otherwise a file that was just deleted would count as being there already, and then go.
  // It is made once, so that a collection that is deleted meanwhile stays so.
  if (!destination.exists) await call(route(destination.name), { method: "PUT", signal });
  destination.exists = true;
  if (signal.aborted) throw cancelled();
  const path = route(destination.name, "add?wait=false&create=false&deduplicate=true");
  return file.size > PIECE_BYTES ? sendInPieces(tasks[0], path, signal, onProgress) : upload("POST", path, asForm(tasks), signal, onProgress);
}

// A file that has been moved or changed fails just as a cut connection does.
const isReadable = ({ file }) => file.slice(0, 1).arrayBuffer().then(() => true, () => false);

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
      if (!PASSING.includes(error.status) && !isOutOfStep(error)) {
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
