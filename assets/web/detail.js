// One hit in full: its picture or player, its words, and what can be done with it.

import { ApiError, call, route } from "./api.js";
import { ask, button, byId, closer, element, refill } from "./dom.js";
import { editor } from "./editing.js";
import { flattened } from "./filters.js";
import { fileName, moreLike, nameOf, statusOf } from "./hits.js";
import { deleteFiles, isRow, replacer, tableSelection } from "./keeping.js";
import { wordsOf } from "./marking.js";
import { download, playable, player } from "./players.js";
import { isScreen, passage, transcript } from "./reading.js";
import { TOP_FOLDER, follow, go, known, state } from "./state.js";

const AROUND = 16; // Parts, so that a page's are all among them.
const INTERNAL = /^_file\.(sha256|rows|text_field|id_field)$/;

let isEdited = false;
let words = { id: null, list: [] };

async function close() {
  const isDirty = byId("detail").querySelector(".editor")?.isDirty();
  if (isDirty && !(await ask("Discard your changes?", element("p", {}, "They have not been saved."), "Discard"))) return;
  go({}, { afresh: isEdited });
  isEdited = false;
}

const frame = (title, ...content) =>
  refill(byId("detail"), element("div", { className: "summary" }, element("h2", { id: "detail-title" }, title), closer("Close", close)), ...content);

function enlarged(hit) {
  const src = `${hit.thumbnail_url}&size=large`;
  return hit.thumbnail_url && element("a", { href: src, target: "_blank" }, element("img", { src, alt: `${nameOf(hit)}, enlarged` }));
}

function actions(item, chosen, hit) {
  const fail = (title) => (error) => ask(title, element("p", {}, error.message));
  const edit = async () => {
    const form = await editor(item, chosen, (isSaved) => {
      isEdited ||= isSaved;
      showDetail([]);
    });
    frame(nameOf(hit), element("div", { className: "sides" }, chosen.thumbnail_url && element("div", { className: "stage" }, enlarged(hit)), form));
    form.querySelector("input").focus();
  };
  const remove = async () => (await deleteFiles(item.collection, [item])) && go(isRow(item) ? { table: "" } : {}, { afresh: true });
  const rows = { view: "library", collection: item.collection, ...TOP_FOLDER, table: JSON.stringify(tableSelection(item)) };
  const changes = [
    button("Edit", () => edit().catch(fail("It cannot be edited")), "link"),
    replacer(item.collection, item),
    button(isRow(item) ? "Delete the table" : "Delete", () => remove().catch(fail("It was not deleted")), "link danger"),
  ];
  const looks = [moreLike(hit), hit.media_url && download(hit.media_url, fileName(hit) || nameOf(hit)), isRow(item) && follow(element("a", {}, "All rows"), rows)];
  return element("div", { className: "row actions" }, looks, known.mayWrite && changes.flat());
}

function show(item, chosen, found) {
  const hit = { ...item, ...chosen, media_url: chosen.media_url ?? item.media_url };
  const facts = [
    ...flattened(item.metadata).filter(([name]) => !INTERNAL.test(name)),
    ["collection", item.collection],
    ["id", item.id],
    found?.relevance !== undefined && ["relevance", found.relevance.toFixed(2)],
  ].filter(Boolean);
  const shown = (value) => (Array.isArray(value) ? value.map(shown).join(", ") : typeof value === "string" ? value : JSON.stringify(value));
  const rows = facts.flatMap(([name, value]) => [element("dt", {}, name.replace("_file.", "")), element("dd", {}, shown(value))]);
  const start = Number(state().t) || chosen.span?.start_s || 0;
  const playing = playable(hit) && player(hit, fileName(hit) || nameOf(hit), start);
  const stage = playing?.box ?? enlarged(hit);
  const isSpoken = item.segments && !isScreen(chosen);
  const text = isSpoken ? transcript(item.segments, playing?.media, start, words.list) : (!playing || isScreen(chosen)) && passage(item, chosen, words.list);
  frame(
    nameOf(hit),
    actions(item, chosen, hit),
    statusOf(item),
    item.annotation_error && element("p", { className: "error" }, `Its words could not be recognised: ${item.annotation_error}`),
    element("div", { className: playable(hit) === "audio" ? "" : "sides" }, text && chosen.span?.page ? [text] : [], stage && element("div", { className: "stage" }, stage), !chosen.span?.page && text),
    element("dl", { className: "metadata" }, rows),
  );
}

async function fetched(collection, id, part) {
  const get = async (include_text) => (await call(route(collection, "get"), { body: { ids: [id], parts: [part - AROUND, part + AROUND], include_text } })).items[0];
  const item = await get(false);
  if (!item) throw new ApiError("It has been deleted.");
  // A transcript comes only with the text, which for a book would be too much.
  return { ...item, ...(["audio", "video"].includes(item.modality) && (await get(true))), collection };
}

export async function showDetail(hits) {
  const { in: collection, item: id, part: number } = state();
  const [dialog, opened, part] = [byId("detail"), location.search, Number(number) || 0];
  if (!collection) {
    dialog.close();
    return dialog.replaceChildren(); // This also stops its player.
  }
  try {
    const item = await fetched(collection, id, part);
    if (location.search !== opened) return;
    const found = hits.find((hit) => hit.collection === collection && hit.id === id && hit.part === part);
    if (found || words.id !== id) words = { id, list: wordsOf(found) };
    if (!item.parts.length && part > 0) return go({ in: collection, item: id, part: 0 }); // It has become shorter.
    show(item, item.parts.find((each) => each.part === part) ?? item.parts.at(-1) ?? {}, found);
  } catch (error) {
    if (error.status === undefined) throw error;
    frame("This item cannot be shown", element("p", {}, error.message));
  }
  dialog.oncancel = (event) => {
    if (event.target !== dialog) return; // A file chooser's.
    event.preventDefault();
    close();
  };
  dialog.onclose = () => state().in && !dialog.open && go({}); // A second Escape cannot be refused.
  if (!dialog.open) dialog.showModal();
  else if (!dialog.contains(document.activeElement)) dialog.querySelector("button").focus();
  dialog.scrollTop = 0;
  const line = dialog.querySelector(".transcript [aria-current]");
  if (line) line.closest("ol").scrollTop = line.offsetTop - 40;
}
