// Uploads files and notes, each as a job, and shows how they fare.

import { call, route, upload } from "./api.js";
import { byId, counted, element, empty } from "./dom.js";
import { NAME_RULE } from "./library-view.js";
import { known, state } from "./state.js";

const AT_ONCE = 2; // One uploads while another is embedded.
const POLL_MS = 400;
const FINISHED_SHOWN = 20;

const waiting = [];
const tally = { running: 0, added: 0, failed: 0, cancelled: 0, hidden: 0 };
let cancelling = new AbortController();

function showTally() {
  const left = waiting.length + tally.running;
  const counts = { added: tally.added, failed: tally.failed, cancelled: tally.cancelled, "hidden left out": tally.hidden, "to go": left };
  byId("upload-count").textContent = Object.entries(counts).filter(([, count]) => count).map(([name, count]) => `${count} ${name}`).join(", ");
  byId("uploads").hidden = !byId("upload-count").textContent;
  byId("cancel").hidden = !left;
  // Files that have not been sent would be lost with the page.
  window.onbeforeunload = left ? (event) => event.preventDefault() : null;
}

function start({ collection, file, folder, note }, signal, onProgress) {
  const path = route(collection, "add?wait=false");
  if (note) return call(path, { body: { items: [note] } });
  if (file.size > known.health.limits.file_bytes) throw new Error("It is over the server's limit (--max-file-bytes).");
  // With no id, the content names it, so that one IMG_0001.jpg never replaces another.
  const [form, filename] = [new FormData(), file.name.replace(/["\\\r\n]|%(?=22|0[ad])/gi, "_").trim()];
  form.append("file", file, filename);
  if (folder) form.append("items", JSON.stringify([{ filename, metadata: { _file: { folder } } }]));
  return upload(path, form, signal, onProgress);
}

async function finished(task, signal, report) {
  const { job: id } = await start(task, signal, (share) => report("Uploading", share));
  for (;;) {
    const job = await call(`/jobs/${id}?ids=false`, { method: signal.aborted ? "DELETE" : "GET" });
    if (job.failed.length || job.error) throw new Error(job.error ?? job.failed.map(({ message }) => message).join(" "));
    if (!["queued", "running"].includes(job.status)) return job;
    report(job.paused ? `Paused: ${job.paused}` : job.status === "queued" ? "Waiting" : "Embedding", job.done / job.total);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

async function run(task) {
  const { signal } = cancelling;
  const [bar, outcome] = [element("progress", { ariaLabel: task.name }), element("span", { className: "outcome" })];
  const row = element("li", {}, element("span", {}, task.name), bar, outcome);
  byId("upload-list").prepend(row);
  const end = (kind, message) => {
    tally[kind]++;
    row.className = kind;
    outcome.textContent = message;
    bar.remove();
  };
  try {
    const job = await finished(task, signal, (stage, share) => {
      outcome.textContent = stage;
      if (share) bar.value = share;
      else bar.removeAttribute("value");
    });
    if (job.status === "done") end("added", `Added, in ${counted(job.done, "part")}`);
    else end("cancelled", "Cancelled");
  } catch (error) {
    if (signal.aborted && !error.status) end("cancelled", "Cancelled");
    else end("failed", error.message.replace(`${task.file?.name}: `, ""));
  }
  if (task.note && row.className !== "added" && !byId("note-text").value) byId("note-text").value = task.note.text;
  for (const old of [...byId("upload-list").querySelectorAll(".added")].slice(FINISHED_SHOWN)) old.remove();
}

function pump() {
  while (tally.running < AT_ONCE && waiting.length) {
    tally.running++;
    run(waiting.shift()).finally(() => {
      tally.running--;
      pump();
    });
  }
  showTally();
}

function enqueue(tasks) {
  if (!byId("target").reportValidity()) return false;
  for (const task of tasks) waiting.push({ ...task, collection: byId("target").value });
  pump();
  return true;
}

// Each is [file, its path within what was chosen].
export function addFiles(chosen) {
  const shown = chosen.filter(([, path]) => !/(^|\/)\./.test(path));
  tally.hidden += chosen.length - shown.length;
  enqueue(shown.map(([file, path]) => ({ file, name: path, folder: path.split("/").slice(0, -1).join("/") })));
}

export async function filesUnder(entry) {
  if (entry.isFile) return [[await new Promise((resolve, reject) => entry.file(resolve, reject)), entry.fullPath.slice(1)]];
  const [reader, found] = [entry.createReader(), []];
  for (;;) {
    // It gives a folder's entries a hundred at a time.
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found.flat();
    found.push(...(await Promise.all(entries.map(filesUnder))));
  }
}

export function setUpAdding() {
  Object.assign(byId("target"), NAME_RULE);
  for (const name of ["files", "folder"]) {
    byId(`choose-${name}`).onclick = () => byId(name).click();
    byId(name).onchange = ({ target }) => {
      addFiles([...target.files].map((file) => [file, file.webkitRelativePath || file.name]));
      target.value = "";
    };
  }
  byId("note").onsubmit = (event) => {
    event.preventDefault();
    const note = { title: byId("note-title").value.trim() || null, text: byId("note-text").value };
    if (enqueue([{ note, name: note.title ?? note.text.slice(0, 40) }])) event.target.reset();
  };
  byId("cancel").onclick = () => {
    tally.cancelled += waiting.splice(0).length;
    cancelling.abort();
    cancelling = new AbortController();
    showTally();
  };
}

export async function addView() {
  if (!known.mayWrite) return { content: empty("This key is read-only", "It can search and browse. To add or delete, forget it below, and give the server's --api-key.") };
  byId("targets").replaceChildren(...known.collections.map(({ name }) => new Option(name)));
  byId("target").value = state().collection || byId("target").value || "library";
  return { content: [] };
}
