// The panel beside an open file: its facts, its near-duplicates, and what can be done with it.

import { call, route } from "./api.js";
import { Picture, Status } from "./entries.js";
import { flattened } from "./filters.js";
import { about, asHit, dateOf, hasOwnName, isRow, isWatched, moreLike, nameOf, opening, pathOf, peopleOf, placeOf, rowsOf, sizeOf, tagsOf } from "./hits.js";
import { useLoad } from "./loading.js";
import { searchRequest, send } from "./request.js";
import { AFRESH, go, known, state } from "./state.js";
import { Button, Icon, Link, html, useRef } from "./ui.js";
import { enqueue } from "./uploads.js";

const INTERNAL = /^_file\.(sha256|rows|text_field|id_field)$/;
const DATE_SOURCES = { user: "Corrected by you", metadata: "From the file's details", name: "From its name or folder", text: "From its text", modified: "When the file was last changed" };
const LIKES_SHOWN = 12;

// All the rows of a row's table, which may be one of several members of an archive.
export const tableSelection = (item) => ({ files: [item.file], filter: about(item).member ? { "_file.member": about(item).member } : null });

export const isInTable = (item) => isRow(item) && Boolean(item.file);

// A watched file is replaced in its folder, and a member in its archive.
export function Replace({ item }) {
  const chooser = useRef();
  const { name, folder, path, archive } = about(item);
  function replace({ target: { files: [file] } }) {
    const id = item.file ?? item.id;
    enqueue(item.collection, [{ file, name: file.name, facts: { folder, path }, id, keep_metadata_from: id }]);
    go({ ...AFRESH, view: "activity" });
  }
  return known.mayWrite && Boolean(name) && !archive && !isWatched(item) && html`
    <${Button} onClick=${() => chooser.current.click()}>${isInTable(item) ? "Replace the table" : "Replace"}<//><input ref=${chooser} type="file" hidden onChange=${replace} />`;
}

const having = (field, value) => ({ ...AFRESH, filter: JSON.stringify([{ [field]: { $eq: value } }]) });

const Fact = ({ icon, children }) => html`<li><${Icon} name=${icon} /><div>${children}</div></li>`;

function Likes({ others }) {
  const fetchOne = async ({ collection, id }, signal) => (await call(route(collection, "get"), { body: { ids: [id], include_text: false }, signal })).items.map((item) => asHit(collection, item));
  const { value: hits } = useLoad(JSON.stringify(others), async (signal) => (await Promise.all(others.slice(0, LIKES_SHOWN).map((other) => fetchOne(other, signal)))).flat().sort((one, other) => pathOf(one).localeCompare(pathOf(other))));
  const link = (hit) => html`<li><${Link} to=${opening(hit)}><span class="thumb"><${Picture} hit=${hit}><${Icon} name="document" /><//></span>${pathOf(hit)}<//></li>`;
  return hits?.length > 0 && html`<section><h3>Nearly the same${others.length > LIKES_SHOWN && `: ${LIKES_SHOWN} of ${others.length}`}</h3><ul class="likes">${hits.map(link)}</ul></section>`;
}

// The list shows each file once. These are the file's other passages that fit the query.
function OtherMatches({ item, found, onFound }) {
  async function fetchMatches(signal) {
    const { body } = searchRequest({ ids: [item.id], per_item: 6, limit: 6 });
    const { results } = await send({ path: route(item.collection, "search"), body }, signal);
    onFound(results);
    return [...new Map(results.toReversed().map((hit) => [placeOf(hit) || `Passage ${hit.part + 1}`, hit]))].sort(([, one], [, other]) => one.part - other.part);
  }
  const { value: matches } = useLoad(`${found.collection} ${found.id}`, fetchMatches);
  return matches?.length > 1 && html`<section><h3>Matches in this file</h3><ul class="chips">${matches.map(([label, hit]) => html`<li><${Link} to=${opening(hit)}>${label}<//></li>`)}</ul></section>`;
}

export function FileFacts({ item, hit, found, onFound, children }) {
  const { place, folder, camera, date_source, sender } = about(item);
  const size = item.media[0]?.size ?? about(item).size;
  const all = [...flattened(item.metadata).filter(([name]) => !INTERNAL.test(name)), ["collection", item.collection], ["id", item.id], ...(found?.relevance === undefined ? [] : [["relevance", found.relevance.toFixed(2)]])];
  const shown = (value) => (Array.isArray(value) ? value.map(shown).join(", ") : typeof value === "string" ? value : JSON.stringify(value));
  const chips = (field, values) => html`<ul class="chips">${values.map((value) => html`<li><${Link} to=${having(field, value)}>${value}<//></li>`)}</ul>`;
  const others = [...(found?.similar ?? []), ...(found?.copies ?? [])];
  const isLong = item.part_count > 1 && item.modality !== "image";
  return html`
    <${Status} hit=${item} />
    ${item.annotation_error && html`<p class="error">Its words could not be recognised: ${item.annotation_error}</p>`}
    ${about(item).skipped && html`<p class="hint">${String(about(item).skipped)}</p>`}
    <ul class="file-facts">
      ${dateOf(item) && html`<${Fact} icon="calendar">${dateOf(item, { month: "long", hasTime: true })}<small>${DATE_SOURCES[date_source]}</small><//>`}
      ${typeof place?.city === "string" && html`<${Fact} icon="place"><${Link} to=${having("$place", [place.country, place.region, place.city].join(" > "))}>${place.city}<//><small>${[place.region, place.country].filter(Boolean).join(", ")}</small><//>`}
      ${typeof sender === "string" && html`<${Fact} icon="mail">${sender}<//>`}
      ${peopleOf(item).length > 0 && html`<${Fact} icon="person">${chips("_file.people", peopleOf(item))}<//>`}
      ${tagsOf(item).length > 0 && html`<${Fact} icon="tag">${chips("$tag", tagsOf(item))}<//>`}
      <${Fact} icon="folder">
        <${Link} to=${{ ...AFRESH, view: "library", collection: item.collection, folder: String(folder ?? "") }}>${String(folder ?? item.collection).split("/").slice(-2).join(" / ")}<//>
        <small>${[about(item).archive, item.title && hasOwnName(item) && about(item).name, size > 0 && sizeOf(size), camera].filter(Boolean).join(" · ")}</small>
      <//>
    </ul>
    <div class="row actions">
      ${item.status === "ready" && html`<${Link} class="button" to=${moreLike(hit)} aria-label="More like this: ${nameOf(hit)}">More like this<//>`}
      ${isInTable(item) && html`<${Link} class="button" to=${rowsOf(item.collection, tableSelection(item))}>All rows<//>`}
      <${Replace} item=${item} />
    </div>
    ${found && isLong && state().q && html`<${OtherMatches} item=${item} found=${found} onFound=${onFound} />`}
    ${others.length > 0 && html`<${Likes} others=${others} />`}
    ${children}
    <details><summary>All details</summary><dl class="metadata">${all.map(([name, value]) => html`<dt>${name.replace("_file.", "")}</dt><dd>${shown(value)}</dd>`)}</dl></details>`;
}
