// Takes files and notes, for the collection that was chosen.

import { call, route } from "./api.js";
import { foldersOfKey } from "./conditions.js";
import { localTime } from "./dates.js";
import { CollectionField } from "./naming.js";
import { toast } from "./notices.js";
import { edited } from "./server.js";
import { known, redraw, state } from "./state.js";
import { Button, Empty, Field, Form, Icon, counted, html, useEffect, useRef, useState } from "./ui.js";
import { destination, noteDraft } from "./unsaved.js";
import { UploadList } from "./upload-list.js";
import { enqueue } from "./uploads.js";

// Files that were shared from another app, or dropped on another view. They wait until the user says where they go.
let offered = [];

const chosenCollection = () => document.getElementById("target").reportValidity() && document.getElementById("target").value;

// A key that is limited to some folders can add only to those.
const chosenFolder = () => document.getElementById("target-folder")?.value;

// Each is [file, its path within what was chosen].
function addFiles(chosen) {
  const [collection, shown] = [chosenCollection(), chosen.filter(([, path]) => !/(^|\/)\./.test(path))];
  if (!collection) return false;
  if (shown.length < chosen.length) toast(`${counted(chosen.length - shown.length, "hidden file")} left out`);
  const folderOf = (path) => [chosenFolder(), ...path.split("/").slice(0, -1)].filter(Boolean).join("/") || undefined;
  enqueue(collection, shown.map(([file, path]) => ({ file, name: path, facts: { folder: folderOf(path) } })));
  return true;
}

async function filesUnder(entry) {
  if (entry.isFile) return [[await new Promise((resolve, reject) => entry.file(resolve, reject)), entry.fullPath.slice(1)]];
  const [reader, found] = [entry.createReader(), []];
  for (;;) {
    // It gives a folder's entries a hundred at a time.
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return found.flat();
    found.push(...(await Promise.all(entries.map(filesUnder))));
  }
}

export async function takeDropped(entries, files, isOnThisView) {
  const unreadable = ({ message }) => Promise.reject(Object.assign(new Error(`Nothing was added, as a file could not be read: ${message}`), { status: -1 }));
  const chosen = entries.length ? (await Promise.all(entries.map(filesUnder)).catch(unreadable)).flat() : files.map((file) => [file, file.name]);
  if (!(isOnThisView && known.mayWrite && addFiles(chosen))) offered = [...offered, ...chosen];
  redraw();
}

// worker.js has put the shared files in this cache.
async function sharedFiles() {
  if (!(await globalThis.caches?.has("shared"))) return [];
  const cache = await caches.open("shared");
  return Promise.all((await cache.keys()).map(async (request) => {
    const about = new URL(request.url).searchParams;
    return [new File([await (await cache.match(request)).blob()], about.get("name"), { lastModified: Number(about.get("modified")) }), about.get("name")];
  }));
}

function Offered() {
  const [shared, setShared] = useState([]);
  useEffect(() => void sharedFiles().then(setShared), []);
  const files = [...shared, ...offered];
  function clear() {
    offered = [];
    setShared([]);
    globalThis.caches?.delete("shared");
  }
  return files.length > 0 && html`<section id="offered" class="card stack">
    <h2>Add ${counted(files.length, "file")}?</h2>
    <p class="hint">${files.slice(0, 5).map(([, path]) => path).join(", ")}${files.length > 5 && ", …"}</p>
    <div class="row"><${Button} class="primary" onClick=${() => addFiles(files) && clear()}>Add<//><${Button} onClick=${clear}>Discard<//></div>
  </section>`;
}

// The draft stays in this browser until the server has the note.
function NoteForm() {
  const [draft, setDraft] = useState(noteDraft.get() ?? {});
  function change(next) {
    setDraft(next);
    noteDraft.set(next.title || next.text ? next : null);
  }
  async function save() {
    const collection = chosenCollection();
    if (!draft.text?.trim()) throw new Error("The note has no words.");
    if (!collection) return;
    // A second try has the same date as the first, so it cannot make a second note.
    const date = draft.date ?? localTime(Date.now());
    change({ ...draft, date });
    const note = { title: draft.title?.trim() || null, text: draft.text, metadata: { _file: { user_date: date, kind: "note", folder: chosenFolder() } } };
    const { job } = await call(route(collection, "add?wait=false"), { body: { items: [note] } }).catch(({ message }) => Promise.reject(new Error(`The note was not saved. ${message} It stays here until it is saved.`)));
    const [refusal] = (await call(`/jobs/${job}?ids=false`)).failed;
    if (refusal) throw new Error(`The note was not saved. ${refusal.message}`);
    if (noteDraft.get()?.date === date) change({});
    toast("The note was saved.");
    edited();
  }
  const bound = (name) => ({ value: draft[name] ?? "", onInput: ({ target }) => change({ ...draft, [name]: target.value, date: undefined }) });
  return html`<${Form} id="note" class="card stack" onSubmit=${save} buttons=${html`<button>Save note</button>`}>
    <h2>Or type a note</h2>
    <input aria-label="Title" placeholder="Title (optional)" ...${bound("title")} />
    <textarea aria-label="Note" placeholder="Note" rows="4" required ...${bound("text")} />
  <//>`;
}

function Chooser({ id, label, primary, ...rest }) {
  const input = useRef();
  function take({ target }) {
    addFiles([...target.files].map((file) => [file, file.webkitRelativePath || file.name]));
    target.value = "";
  }
  return html`<${Button} class=${primary ? "primary" : ""} onClick=${() => chosenCollection() && input.current.click()}>${label}<//><input id=${id} ref=${input} type="file" hidden onChange=${take} ...${rest} />`;
}

export default function AddView() {
  if (!known.mayWrite) return html`<${Empty} title="This key is read-only" text="It can search and browse. To add or delete, sign out below, and give a key that may write." />`;
  const [own, folders] = [known.access.collections, foldersOfKey(known.access.filter)];
  const wanted = [destination.get(), state().collection, "library"].find((name) => name && (!own || own.includes(name))) ?? own[0];
  return html`<div class="stack">
    <h2 class="heading">Add</h2>
    <div class="fields-row">
      <${CollectionField} id="target" label="Add to the collection" initial=${wanted} choices=${own ?? known.collections.map(({ name }) => name)} onValid=${destination.set} />
      ${folders.length > 0 && html`<${Field} label="Into the folder"><select id="target-folder">${folders.map((path) => html`<option>${path}</option>`)}</select><//>`}
    </div>
    <${Offered} />
    <${UploadList} />
    <div class="pair">
      <section class="empty zone">
        <${Icon} name="add" />
        <h2>${matchMedia("(pointer: coarse)").matches ? "Add from this device" : "Drop files or a folder here"}</h2>
        <p>Photos, documents, mail, tables, recordings and video. No file replaces another, and a file that is here already is not stored twice.</p>
        <div class="row"><${Chooser} id="files" label="Choose files" primary multiple /><${Chooser} id="folder" label="Choose a folder" webkitdirectory /></div>
      </section>
      <${NoteForm} />
    </div>
  </div>`;
}
