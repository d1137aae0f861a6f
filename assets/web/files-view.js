// One collection's folders and files, or one table's rows.

import { chooseDestination } from "./add-view.js";
import { call, route } from "./api.js";
import { button, complain, counted, element, empty, icon, say } from "./dom.js";
import { about, card, fileName, nameOf } from "./hits.js";
import { deleteFiles, replacer } from "./keeping.js";
import { paged } from "./paging.js";
import { TOP_FOLDER, follow, go, known, state, stay } from "./state.js";

const PAGE = 60;
const FOLDERS_SHOWN = 200;
const TYPING_MS = 250;
const ORDERS = { "": "Last added", oldest: "First added", name: "Name", date: "Date taken or written", size: "Size" };

function trail(collection, last) {
  const names = state().folder.split("/");
  const link = (label, changes) => follow(element("a", {}, label), { ...TOP_FOLDER, ...changes });
  const folders = names.flatMap((name, place) => (name ? link(name, { folder: names.slice(0, place + 1).join("/") }) : []));
  const steps = [link("Library", { collection: "" }), link(collection, {}), ...folders, last].filter(Boolean);
  return element("h2", {}, steps.flatMap((step, place) => (place ? [" / ", step] : [step])));
}

function folderList(paths) {
  const row = (path) => element("li", {}, follow(element("a", {}, icon("folder"), path.slice(state().folder.length).replace(/^\/(?=.)/, "")), { ...TOP_FOLDER, folder: path }));
  const list = element("ul", { className: "folders", ariaLabel: "Folders" }, paths.slice(0, FOLDERS_SHOWN).map(row));
  const rest = element("li", {}, button(`${(paths.length - FOLDERS_SHOWN).toLocaleString()} more`, () => rest.replaceWith(...paths.slice(FOLDERS_SHOWN).map(row)), "link"));
  if (paths.length > FOLDERS_SHOWN) list.append(rest);
  return paths.length > 0 && list;
}

// The files that are ticked, and the bar that deletes them.
function chooser(collection) {
  const boxes = new Map();
  const chosen = () => [...boxes].filter(([box]) => box.checked).map(([, item]) => item);
  const count = element("span", { ariaLive: "polite" });
  const update = () => {
    bar.hidden = !chosen().length;
    count.textContent = `${chosen().length.toLocaleString()} selected`;
  };
  const tickAll = (isTicked) => () => {
    for (const box of boxes.keys()) box.checked = isTicked;
    update();
  };
  const remove = async () => (await deleteFiles(collection, chosen())) && go({}, { afresh: true });
  const controls = [button("Select all shown", tickAll(true), "link"), button("Select none", tickAll(false), "link"), button("Delete", () => remove().catch(complain), "danger")];
  const bar = element("div", { className: "selection row", role: "group", ariaLabel: "Selected files", hidden: true }, count, controls);
  const box = (item) => {
    const made = element("input", { type: "checkbox", ariaLabel: `Select ${nameOf(item)}`, onchange: update });
    boxes.set(made, item);
    return element("label", { className: "tick" }, made);
  };
  return { bar, box };
}

function fileCard(collection, { item, rows, selection }, lead) {
  const hit = { ...item, collection, media_type: item.media[0]?.type };
  if (rows === null) return card(hit, { lead, foot: null });
  const table = { ...hit, title: null, text: null, metadata: { _file: about(item) } };
  return card(table, { lead, target: { table: JSON.stringify(selection) }, foot: element("span", {}, `Table, ${counted(rows, "row")}`) });
}

async function files(collection, signal) {
  const { folder, name, order } = state();
  const [list, { bar, box }] = [element("ol", { className: "hits tiles", ariaLabel: "Files" }), chooser(collection)];
  let first;
  const more = await paged(list, async (offset) => {
    const reply = await call(route(collection, "browse"), { body: { folder, name, order: order || null, offset, limit: PAGE }, signal });
    first ??= reply;
    list.append(...reply.files.map((file) => fileCard(collection, file, known.mayWrite && box(file.item))));
    return offset + PAGE < reply.total ? offset + PAGE : null;
  });
  const status = [first.folders.length && counted(first.folders.length, "folder"), counted(first.total, "file")].filter(Boolean).join(", ");
  if (first.total || first.folders.length) return { content: [folderList(first.folders), first.total > 0 && list, more, bar], status };
  const adding = known.mayWrite && button("Add files", () => {
    chooseDestination(collection);
    go({ view: "add" });
  }, "primary");
  const nothing = name ? empty("No file has that name", "Search looks inside the files too.") : empty(`This ${folder ? "folder" : "collection"} is empty`, "What you add will show here.", adding);
  return { content: [nothing], status };
}

async function rowsView(collection, signal) {
  const { files, filter } = await new Response(state().table).json().catch(() => ({ filter: state().table })); // The server says what is wrong with it.
  const list = element("ol", { className: "hits ranked", ariaLabel: "Rows" });
  let first;
  const more = await paged(list, async (cursor) => {
    const reply = await call(route(collection, "get"), { body: { files: files ?? [], filter, limit: PAGE, cursor: String(cursor) }, signal });
    first ??= reply;
    list.append(...reply.items.map((item) => card({ ...item, collection, title: [about(item).sheet, `Row ${about(item).row}`].filter(Boolean).join(", ") }, { foot: null })));
    return reply.next_cursor;
  });
  const [row] = first.items;
  if (!row) return { content: [trail(collection), empty("This table is gone", "It has been deleted or renamed.")] };
  const remove = async () => (await deleteFiles(collection, [row])) && go({ table: "" });
  const changes = known.mayWrite && element("div", { className: "row actions" }, replacer(collection, row), button("Delete the table", () => remove().catch(complain), "link danger"));
  return { content: [element("div", { className: "summary heading" }, trail(collection, fileName(row)), changes), list, more], status: counted(first.total, "row") };
}

export async function filesView({ name: collection, count }, remover, signal) {
  if (state().table) return rowsView(collection, signal);
  const first = await files(collection, signal);
  const shown = element("div", {}, first.content);
  let timer;
  let latest = new AbortController();
  // The controls stay as they are, so that typing goes on.
  async function narrow(changes) {
    latest.abort();
    latest = new AbortController();
    const own = AbortSignal.any([signal, latest.signal]);
    if (own.aborted) return;
    stay(changes);
    const { content, status } = await files(collection, own).catch((error) => (own.aborted || complain(error), {}));
    if (!content || own.aborted) return;
    shown.replaceChildren(...content.filter(Boolean));
    say(status);
  }
  const name = element("input", { type: "search", value: state().name, ariaLabel: "Find by name", placeholder: "Find by name" });
  name.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => narrow({ name: name.value.trim() }), TYPING_MS);
  };
  const options = Object.entries(ORDERS).map(([value, label]) => new Option(label, value, false, value === state().order));
  const order = element("select", { ariaLabel: "Sort by", onchange: () => narrow({ order: order.value }) }, options);
  const heading = element("div", { className: "summary heading" }, trail(collection), remover);
  const onTick = () => !count && known.collections.some((each) => each.name === collection && each.count) && go({}, { afresh: true });
  return { content: [heading, count > 0 && element("div", { className: "row tools" }, name, order), shown], status: first.status, onTick };
}
