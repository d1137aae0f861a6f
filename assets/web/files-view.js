// One collection's folders and files, or one table's rows.

import { call, route } from "./api.js";
import { deleteFiles, isDeleted } from "./deleting.js";
import { Rows } from "./entries.js";
import { Replace, tableSelection } from "./file-facts.js";
import { about, asHit, fileName, listed } from "./hits.js";
import { More, Unloaded, useKeptScroll, useLatest, usePages } from "./loading.js";
import { attempt } from "./notices.js";
import { folderEntry } from "./selection-requests.js";
import { SelectButton, Tick, isSelected, isSelecting, setSelected } from "./selection.js";
import { useHits } from "./sequence.js";
import { AFRESH, TOP_FOLDER, filesStamp, go, known, state } from "./state.js";
import { Button, Empty, Icon, Link, counted, html, useEffect, useState } from "./ui.js";
import { destination } from "./unsaved.js";

const PAGE = 60;
const FOLDERS_SHOWN = 200;
const TYPING_MS = 250;
const ORDERS = { "": "Last added", oldest: "First added", name: "Name", date: "Date", size: "Size" };

function Trail({ collection, last }) {
  const names = state().folder.split("/");
  const link = (label, changes) => html`<${Link} to=${{ ...TOP_FOLDER, ...changes }}>${label}<//>`;
  const folders = names.flatMap((name, place) => (name ? link(name, { folder: names.slice(0, place + 1).join("/") }) : []));
  const steps = [link("Library", { collection: "" }), link(collection, {}), ...folders, last].filter(Boolean);
  return html`<h2 class="trail">${steps.flatMap((step, place) => (place ? [" / ", step] : [step]))}</h2>`;
}

function Folders({ folders }) {
  const [isWhole, setWhole] = useState(false);
  const row = (folder) => html`<li key=${folder.id} class=${isSelected(folder) ? "selected" : ""}>
    <${Link} to=${{ ...TOP_FOLDER, folder: folder.path }}><${Icon} name="folder" /><span>${folder.path.slice(state().folder.length).replace(/^\/(?=.)/, "")}</span><//><${Tick} hit=${folder} />
  </li>`;
  const rest = isWhole ? 0 : folders.length - FOLDERS_SHOWN;
  return folders.length > 0 && html`<ul class="folders" aria-label="Folders">
    ${(rest > 0 ? folders.slice(0, FOLDERS_SHOWN) : folders).map(row)}
    ${rest > 0 && html`<li><${Button} class="link" onClick=${() => setWhole(true)}>${rest.toLocaleString()} more<//></li>`}
  </ul>`;
}

function NameField() {
  const [text, setText] = useState(null);
  useEffect(() => {
    if (text === null) return undefined;
    const timer = setTimeout(() => text.trim() === state().name || state().in || go({ name: text.trim() }, { replace: true }), TYPING_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return html`<input type="search" aria-label="Find by name" placeholder="Find by name" value=${text ?? state().name} onInput=${({ target }) => setText(target.value)} />`;
}

function Nothing({ collection }) {
  const { name, folder } = state();
  if (name) return html`<${Empty} title="Nothing has that name" text="The search box looks inside the files too." />`;
  const adding = html`<${Link} class="button primary" to=${{ ...AFRESH, view: "add" }} onClick=${() => destination.set(collection)}>Add files<//>`;
  return html`<${Empty} title="This ${folder ? "folder" : "collection"} is empty" text="What you add will show here.">${known.mayWrite && adding}<//>`;
}

function Files({ collection }) {
  const { folder, name, order } = state();
  async function fetchPage(offset, signal) {
    const reply = await call(route(collection, "browse"), { body: { folder, name, order: order || null, offset, limit: PAGE }, signal });
    return { ...reply, next: offset + PAGE < reply.total ? offset + PAGE : null };
  }
  const load = usePages("files", fetchPage, filesStamp());
  const pages = useLatest(load);
  const unique = new Map((pages ?? []).flatMap(({ files }) => files.map((file) => listed(file))).map((hit) => [hit.id, hit]));
  const hits = [...unique.values()].filter((hit) => !isDeleted(hit));
  const folders = (pages?.[0].folders ?? []).map((path) => folderEntry(collection, path)).filter((each) => !isDeleted(each));
  useHits(hits);
  useKeptScroll(Boolean(load.value));
  const status = pages && [folders.length && counted(folders.length, "folder"), counted(pages[0].total - unique.size + hits.length, "file")].filter(Boolean).join(", ");
  const onTimeline = { ...AFRESH, collection, filter: folder ? JSON.stringify([{ $folder: { $eq: folder } }]) : "" };
  const list = html`<${Folders} folders=${folders} /><div><${Rows} hits=${hits} label="Files" isBrief />${load.value && html`<${More} pages=${load} />`}</div>`;
  return html`<${Trail} collection=${collection} />
    <div class="row tools">
      <${NameField} />
      <select aria-label="Sort by" value=${order} onChange=${({ target }) => go({ order: target.value }, { replace: true })}>
        ${Object.entries(ORDERS).map(([value, label]) => html`<option value=${value}>${label}</option>`)}
      </select>
    </div>
    <div class="summary">
      <p role="status">${status}</p>
      ${isSelecting() ? html`<${Button} class="link" onClick=${() => setSelected([...folders, ...hits], true)}>Select all shown<//>` : html`<${Link} to=${onTimeline}>Show by date<//>`}
      <${SelectButton} />
    </div>
    ${!pages || (load.error && !load.value) ? html`<${Unloaded} load=${load} />` : hits.length || folders.length ? list : html`<${Nothing} collection=${collection} />`}`;
}

function TableRows({ collection }) {
  async function fetchPage(cursor, signal) {
    const { files, filter } = await new Response(state().table).json().catch(() => ({ filter: state().table })); // The server says what is wrong with it.
    const reply = await call(route(collection, "get"), { body: { files: files ?? [], filter, limit: PAGE, cursor: String(cursor) }, signal });
    return { ...reply, next: reply.next_cursor };
  }
  const load = usePages("rows", fetchPage, filesStamp());
  const rows = (load.value ?? []).flatMap(({ items }) => items.map((item) => asHit(collection, item)));
  const titled = rows.filter((row) => !isDeleted(row)).map((row) => ({ ...row, title: row.title || [about(row).sheet, `Row ${about(row).row}`].filter(Boolean).join(", ") }));
  useHits(titled);
  useKeptScroll(Boolean(load.value));
  if (!load.value) return html`<${Unloaded} load=${load} />`;
  const [row] = rows;
  if (!row) return html`<${Trail} collection=${collection} /><${Empty} title="This table is gone" text="It has been deleted or renamed." />`;
  async function remove() {
    await deleteFiles([{ ...row, title: fileName(row), selection: tableSelection(row) }]);
    go({ table: "", folder: String(about(row).folder ?? "") });
  }
  return html`<${Trail} collection=${collection} last=${fileName(row)} />
    <div class="summary">
      <p role="status">${counted(load.value[0].total, "row")}</p>
      <${Replace} item=${row} />${known.mayWrite && html`<${Button} onClick=${() => attempt(remove)}>Delete the table<//>`}
    </div>
    <div><${Rows} hits=${titled} label="Rows" /><${More} pages=${load} /></div>`;
}

export const FilesView = ({ collection: { name } }) => (state().table ? html`<${TableRows} collection=${name} />` : html`<${Files} key=${state().folder} collection=${name} />`);
