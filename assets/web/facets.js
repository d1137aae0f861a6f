// The menus that narrow the timeline or a search, and the chips of what has been chosen.

import { call } from "./api.js";
import { attached } from "./attachments.js";
import { placeNames } from "./conditions.js";
import { OPERATORS, asFilter, conditions, plain, typedCondition, withConditions } from "./filters.js";
import { KINDS, MODALITIES, shortName } from "./hits.js";
import { Unloaded, useLatest, useLoad } from "./loading.js";
import { hasQuery } from "./request.js";
import { UNLIKE, go, known, scope, state } from "./state.js";
import { Button, Field, Form, Icon, IconButton, Sheet, html, useState } from "./ui.js";

const MODES = { "": "Best", vector: "Meaning", hybrid: "Hybrid", keyword: "Keywords" };
const COMMON_FIELDS = ["date", "year", "place", "country", "person", "tag", "name", "camera", "sender", "author", "size"];
const FEW = 12; // So few values need no field to find them by.

const outward = (value) => placeNames(value).filter(Boolean).reverse();
const steps = (value) => String(value).split("/").filter(Boolean);

// `name` is short, and `detail` tells apart the values that share a name. A file can have several values only if `isList`.
export const GROUPS = [
  { title: "Kind", field: "_file.kind", name: (value) => KINDS[value]?.plural ?? String(value) },
  { title: "Person", field: "_file.people", icon: "person", isList: true },
  { title: "Place", field: "$place", icon: "place", name: (value) => outward(value)[0], detail: (value) => outward(value).slice(1).join(", ") },
  { title: "Tag", field: "$tag", icon: "tag", isList: true },
  { title: "Folder", field: "$folder", name: (value) => steps(value).at(-1), detail: (value) => steps(value).slice(0, -1).slice(-3).join(" / ") },
  { title: "Year", field: "$year", isOfSearches: true },
].map((group) => ({ name: String, detail: () => "", ...group }));

export const FACETS = GROUPS.map(({ field }) => field);

const fieldOf = (condition) => Object.keys(condition ?? {})[0];

// Another kind, place, folder or year takes the place of the one before.
const besides = (group) => conditions().filter((condition) => group.isList || fieldOf(condition) !== group.field);

export function choosing(group, value) {
  const chosen = { [group.field]: { $eq: value } };
  return withConditions([...besides(group).filter((each) => JSON.stringify(each) !== JSON.stringify(chosen)), chosen]);
}

function described(condition) {
  const [[field, test] = []] = Object.entries(condition ?? {});
  const [[operator, value] = []] = Object.entries(test ?? {});
  const group = GROUPS.find((each) => each.field === field);
  if (!group || operator !== "$eq") return OPERATORS[operator] ? `${field} ${OPERATORS[operator]} ${[value].flat()[0]}` : JSON.stringify(condition);
  const whole = { $place: outward(value).join(", "), $folder: steps(value).slice(-2).join(" / ") }[field];
  return `${group.title}: ${whole ?? group.name(value)}`;
}

// A folder that holds nothing but one other folder would be the same choice twice.
const withoutCorridors = (values) => values.filter((one) => !values.some((other) => other.count === one.count && other.value.startsWith(`${one.value}/`)));

// A search has counted its own hits. For the timeline, the values are fetched.
function Menu({ group, counted, onClose }) {
  const [text, setText] = useState("");
  async function fetchValues(signal) {
    if (counted) return counted[group.field].filter(({ value }) => plain(`${group.name(value)} ${group.detail(value)}`).includes(plain(text)));
    return (await call("/facets", { body: { ...scope(), filter: asFilter(besides(group)), fields: [group.field], text }, signal })).facets[group.field];
  }
  const load = useLoad(text, fetchValues);
  const all = useLatest(load);
  const values = all && group.field === "$folder" ? withoutCorridors(all) : all;
  function choose(value) {
    onClose();
    go(choosing(group, value));
  }
  const choice = ({ value, count }) => html`<li key=${value}><${Button} onClick=${() => choose(value)}>
    <span>${group.name(value)} ${group.detail(value) && html`<small>${group.detail(value)}</small>`}</span> <small>${count.toLocaleString()}</small>
  <//></li>`;
  const nothing = text ? "Nothing has that name." : `None of these files has a ${group.title.toLowerCase()}.`;
  return html`<${Sheet} title=${group.title} onClose=${onClose} closesOutside>
    ${(text || all?.length > FEW) && html`<input type="search" aria-label="Find a ${group.title.toLowerCase()}" placeholder="Find" value=${text} onInput=${({ target }) => setText(target.value)} />`}
    ${!values || load.error ? html`<${Unloaded} load=${load} />` : values.length ? html`<ul class="menu">${values.map(choice)}</ul>` : html`<p class="hint">${nothing}</p>`}
  <//>`;
}

const options = (labels, chosen) => Object.entries(labels).map(([value, label]) => html`<option value=${value} selected=${value === chosen}>${label}</option>`);

function MoreFilters({ onClose }) {
  const now = state();
  const select = (name, label, labels) => html`<${Field} label=${label}><select name=${name}>${options(labels, now[name])}</select><//>`;
  async function apply(form) {
    const [field, operator, value] = ["field", "operator", "value"].map((name) => form.get(name).trim());
    if (Boolean(field) !== Boolean(value)) throw new Error("Give both a field and a value, or neither.");
    const added = field ? [await typedCondition(field, operator, value)] : [];
    const chosen = ["collection", "mode", "modality"].filter((name) => form.has(name)).map((name) => [name, form.get(name)]);
    onClose();
    go({ ...Object.fromEntries(chosen), ...withConditions([...conditions(), ...added]) });
  }
  return html`<${Sheet} title="More filters" onClose=${onClose}>
    <${Form} onSubmit=${apply} buttons=${html`<button class="primary">Apply</button>`}>
      <div class="fields-row">
        <${Field} label="Field"><input name="field" list="fields" placeholder="date" autocapitalize="off" autocomplete="off" /><//>
        <${Field} label="Comparison"><select name="operator">${options(OPERATORS, "$eq")}</select><//>
        <${Field} label="Value"><input name="value" placeholder="2024-05-31" autocapitalize="off" autocomplete="off" /><//>
      </div>
      <datalist id="fields">${COMMON_FIELDS.map((name) => html`<option value=${name} />`)}</datalist>
      <div class="fields-row">
        ${select("collection", "Collection", { "": "All collections", ...Object.fromEntries(known.collections.map(({ name }) => [name, name])) })}
        ${hasQuery() && select("modality", "Match in", { "": "Anything", ...MODALITIES })}
        ${now.q && !now.with && select("mode", "Mode", MODES)}
      </div>
    <//>
  <//>`;
}

function Chips() {
  const { like, like_name, with: token, collection, modality, mode } = state();
  const attachment = attached.get(token);
  const preview = attachment?.field === "image" && html`<img src=${attachment.url} alt="" onError=${({ target }) => (target.hidden = true)} />`;
  const chip = (label, changes, lead) => html`<li class="removable">${lead}<span>${label}</span><${IconButton} icon="close" label="Remove ${label}" onClick=${() => go(changes)} /></li>`;
  const chips = [
    like && chip(`Like ${like_name || shortName(like)}`, UNLIKE),
    token && chip(attachment?.name ?? "A missing file", { with: "" }, preview),
    collection && chip(`Collection: ${collection}`, { collection: "" }),
    hasQuery() && modality && chip(`Match in: ${MODALITIES[modality]}`, { modality: "" }),
    hasQuery() && mode && chip(`Mode: ${MODES[mode] ?? mode}`, { mode: "" }),
    ...conditions().map((condition, place, all) => chip(described(condition), withConditions(all.filter((_, other) => other !== place)))),
  ].filter(Boolean);
  return chips.length > 0 && html`<ul id="chips" class="chips" aria-label="Filters in use">${chips}</ul>`;
}

// `counted` has a search's facets. While a search has none, the menus that would need them are left out.
export function Filters({ counted }) {
  const [open, setOpen] = useState(null);
  const close = () => setOpen(null);
  const isOfHits = hasQuery() && !state().view;
  const groups = GROUPS.filter(({ field, isOfSearches }) => (isOfHits ? counted?.[field].length : !isOfSearches));
  return html`<div class="filters" role="group" aria-label="Filters">
      ${groups.map((group) => html`<${Button} key=${group.field} aria-haspopup="dialog" onClick=${() => setOpen(group)}>${group.title}<//>`)}
      <${Button} aria-haspopup="dialog" aria-label="More filters" title="More filters" onClick=${() => setOpen("more")}><${Icon} name="sliders" /><//>
    </div>
    <${Chips} />
    ${open === "more" ? html`<${MoreFilters} onClose=${close} />` : open && html`<${Menu} group=${open} counted=${counted} onClose=${close} />`}`;
}
