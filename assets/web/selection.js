// The files and folders that are ticked, and the bar of what can be done with them. Ticks stay while the user searches and browses.

import { call, route } from "./api.js";
import { typedDate } from "./dates.js";
import { deleteFiles, described } from "./deleting.js";
import { identity, isInside, nameOf, ownTags } from "./hits.js";
import { useLoad } from "./loading.js";
import { attempt, toast } from "./notices.js";
import { saveFile, saveUrl } from "./players.js";
import { requestsFor, withCompanions } from "./selection-requests.js";
import { shown } from "./sequence.js";
import { edited } from "./server.js";
import { known, listId, redraw } from "./state.js";
import { Button, Check, Field, Form, Icon, IconButton, Sheet, ask, counted, html, useState } from "./ui.js";
import { mayLeave, useUnsaved } from "./unsaved.js";

const COMMA = /[,，、]/;
const MANY = 20; // Deleting more than this is asked about first.

const selected = new Map();
let selectedFolders = [];
let isOn = false;
let lastToggled = null;

export const isSelecting = () => isOn || selected.size > 0;

const isInSelectedFolder = (hit) => isInside(hit, selectedFolders);

export const isSelected = (hit) => selected.has(identity(hit)) || isInSelectedFolder(hit);

// A hit also stands for the copies and near-duplicates that were folded into it.
const withFolded = (hit) => [hit, ...[...(hit.similar ?? []), ...(hit.copies ?? [])].map((other) => ({ ...other, metadata: {}, isFolded: true }))];

export function setSelected(hits, isTicked) {
  for (const hit of hits.flatMap(withFolded)) {
    if (isTicked) selected.set(identity(hit), hit);
    else selected.delete(identity(hit));
  }
  selectedFolders = [...selected.values()].filter(({ isFolder }) => isFolder);
  redraw();
}

// With `isStretch`, all the files back to the last one that was clicked follow this one.
export function toggle(hit, isStretch) {
  // The timeline may have dropped the last file by now, so its position is what is remembered.
  const [isTicked, index] = [!isSelected(hit), shown.sequence.indexOf(hit)];
  const ends = [lastToggled?.list === listId() ? lastToggled.index : index, index];
  lastToggled = { list: listId(), index };
  setSelected([hit], isTicked);
  if (isStretch && !ends.includes(-1)) attempt(async () => setSelected(await shown.sequence.slice(Math.min(...ends), Math.max(...ends) + 1), isTicked));
}

function stop() {
  [isOn, lastToggled, selectedFolders] = [false, null, []];
  selected.clear();
  redraw();
}

export const Tick = ({ hit }) => html`<label class="tick ${isSelecting() ? "shown" : ""}">
  <input type="checkbox" aria-label="Select ${nameOf(hit)}" checked=${isSelected(hit)} disabled=${isInSelectedFolder(hit)} onClick=${(event) => toggle(hit, event.shiftKey)} />
</label>`;

export function SelectButton() {
  function start() {
    isOn = true;
    redraw();
  }
  return html`<${Button} class="link" onClick=${isSelecting() ? stop : start}>${isSelecting() ? "Done" : "Select"}<//>`;
}

// `before` are the tags that the text began with. One that has a comma of its own stays whole.
export function tagsIn(text, before = []) {
  const whole = before.filter((tag) => COMMA.test(tag) && text.includes(tag));
  const rest = whole.reduce((left, tag) => left.replace(tag, ","), text);
  return [...new Set([...whole, ...rest.split(COMMA).map((tag) => tag.trim()).filter(Boolean)])];
}

// Resolves to the number of items that were changed.
async function update(files, change) {
  let count = 0;
  try {
    for (const { collection, ...selection } of requestsFor(files)) count += (await call(route(collection, "update"), { body: { ...selection, ...change } })).updated;
  } finally {
    if (count) await edited();
  }
  return count;
}

// `changeFor(form)` gives the fields of the update.
function BulkForm({ title, files, changeFor, onClose, children }) {
  const [typed, setTyped] = useState("");
  useUnsaved(typed);
  async function save(form) {
    toast(`Changed ${counted(await update(files, changeFor(form)), "item")}.`);
    onClose();
    stop();
  }
  return html`<${Sheet} title="${title} ${described(files)}" onClose=${async () => (await mayLeave()) && onClose()}>
    <${Form} onSubmit=${save} onInput=${({ target }) => target.type === "text" && setTyped(target.value.trim())} buttons=${html`<button class="primary">Save</button>`}>${children}<//>
  <//>`;
}

function TagForm({ files, onClose }) {
  const tagsOf = async (among, signal) => (await call("/facets", { body: { ...among, fields: ["tags"] }, signal })).facets.tags.map(({ value }) => String(value));
  const inFolder = ({ collection, selection: { filter } }, signal) => tagsOf({ collections: [collection], filter }, signal);
  const fetchTags = (signal) => Promise.all([tagsOf({}, signal), ...selectedFolders.map((folder) => inFolder(folder, signal))]);
  const [used, ...ofFolders] = useLoad("tags", fetchTags).value ?? [[]];
  const own = [...new Set([...files.flatMap(ownTags), ...ofFolders.flat()])];
  function changeFor(form) {
    const change = { add_tags: tagsIn(form.get("tags"), used), remove_tags: form.getAll("remove") };
    if (!change.add_tags.length && !change.remove_tags.length) throw new Error("Type a tag to add, or tick a tag to remove.");
    return change;
  }
  return html`<${BulkForm} title="Tag" files=${files} changeFor=${changeFor} onClose=${onClose}>
    <${Field} label="Tags to add" hint="Put commas between tags. The files keep the tags that they have."><input name="tags" list="used-tags" autocomplete="off" autofocus /><//>
    <datalist id="used-tags">${used.map((value) => html`<option value=${value} />`)}</datalist>
    ${own.length > 0 && html`<fieldset><legend>Tags to remove</legend>${own.map((tag) => html`<${Check} name="remove" value=${tag}>${tag}<//>`)}</fieldset>`}
  <//>`;
}

const DateForm = ({ files, onClose }) => html`<${BulkForm} title="Date" files=${files} changeFor=${(form) => ({ date: typedDate(form.get("date").trim()) })} onClose=${onClose}>
  <${Field} label="Date" hint="A day, a month or a year: 1974-08-17, 1974-08 or 1974. Only crossfind's record changes, never the file itself."><input name="date" required pattern=".*\\S.*" autocomplete="off" autofocus /><//>
<//>`;

export async function download(files) {
  const selections = await withCompanions(requestsFor(files));
  if (files.length === 1 && selections.length === 1 && files[0].media_url) return saveFile(files[0]);
  return saveUrl((await call("/downloads", { body: { selections } })).url, "crossfind.zip");
}

async function remove(files) {
  const [hasFolder, folded] = [files.some(({ isFolder }) => isFolder), files.filter(({ isFolded }) => isFolded).length];
  const warning = [
    hasFolder && "Each folder goes with all the files and folders in it.",
    folded && `That includes ${counted(folded, "similar file")} folded into the hits that you ticked. To delete just one, open it.`,
    "Their titles and tags go too. Watched files stay on their disk.",
  ].filter(Boolean).join(" ");
  const isLarge = files.length > MANY || hasFolder || folded;
  if (isLarge && !(await ask(`Delete ${described(files)}?`, warning, "Delete"))) return;
  await deleteFiles(files);
  stop();
}

export function SelectionBar() {
  const [Opened, setOpened] = useState(null);
  if (!isSelecting()) return null;
  const files = [...selected.values()];
  const action = (icon, label, onClick) => html`<${Button} class="action" disabled=${!files.length} onClick=${onClick}><${Icon} name=${icon} />${label}<//>`;
  return html`<div class="selection" role="group" aria-label="Selected files">
    <${IconButton} icon="close" label="Select none" onClick=${stop} />
    <span aria-live="polite">${files.length.toLocaleString()} selected</span>
    ${known.mayWrite && [action("tag", "Tag", () => setOpened(() => TagForm)), action("calendar", "Date", () => setOpened(() => DateForm))]}
    ${action("download", "Download", () => attempt(() => download(files)))}
    ${known.mayWrite && action("trash", "Delete", () => attempt(() => remove(files)))}
    ${Opened && html`<${Opened} files=${files} onClose=${() => setOpened(null)} />`}
  </div>`;
}
