// Takes files and notes, for the collection that was chosen.

import { byId, counted, empty, say } from "./dom.js";
import { collectionField } from "./naming.js";
import { known, state } from "./state.js";
import { changed, enqueue } from "./uploads.js";

const CHOICE = "crossfind-destination";

function handOver(tasks) {
  if (!byId("target").reportValidity()) return false;
  enqueue(byId("target").value, tasks);
  return true;
}

// Each is [file, its path within what was chosen].
export function addFiles(chosen) {
  const shown = chosen.filter(([, path]) => !/(^|\/)\./.test(path));
  say(shown.length < chosen.length ? `${counted(chosen.length - shown.length, "hidden file")} left out` : "");
  handOver(shown.map(([file, path]) => ({ file, name: path, facts: { folder: path.split("/").slice(0, -1).join("/") || undefined } })));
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

// What was typed comes back if the server refuses it.
function saveNote(form) {
  const note = { title: byId("note-title").value.trim() || null, text: byId("note-text").value };
  const task = { note, name: note.title ?? note.text.slice(0, 40) };
  if (!handOver([task])) return;
  form.reset();
  changed.addEventListener("change", function restore() {
    if (["waiting", "sending", "stored"].includes(task.state)) return;
    changed.removeEventListener("change", restore);
    if (task.state !== "added" && !byId("note-text").value) [byId("note-title").value, byId("note-text").value] = [note.title ?? "", note.text];
  });
}

export function setUpAdding() {
  for (const name of ["files", "folder"]) {
    byId(`choose-${name}`).onclick = () => byId("target").reportValidity() && byId(name).click();
    byId(name).onchange = ({ target }) => {
      addFiles([...target.files].map((file) => [file, file.webkitRelativePath || file.name]));
      target.value = "";
    };
  }
  byId("note").onsubmit = (event) => {
    event.preventDefault();
    saveNote(event.target);
  };
}

export const chooseDestination = (name) => localStorage.setItem(CHOICE, name);

export const forgetDestination = (name) => localStorage.getItem(CHOICE) === name && localStorage.removeItem(CHOICE);

export async function addView() {
  if (!known.mayWrite) return { content: empty("This key is read-only", "It can search and browse. To add or delete, forget it below, and give one that may write.") };
  const own = known.access.collections;
  const wanted = [localStorage.getItem(CHOICE), state().collection, "library"].find((name) => name && (!own || own.includes(name))) ?? own[0];
  const [input, field] = collectionField("target", "Add to the collection", own ?? known.collections.map(({ name }) => name), wanted);
  input.addEventListener("input", () => input.validity.valid && chooseDestination(input.value));
  byId("destination").replaceChildren(field);
  return { content: [] };
}
