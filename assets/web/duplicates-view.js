// Groups of identical and nearly identical files, side by side, so that the user can keep one of each.

import { ApiError, call, route } from "./api.js";
import { deleteFiles, finishDeleting, isDeleted } from "./deleting.js";
import { Picture } from "./entries.js";
import { KINDS, about, asHit, dateOf, isRow, kindOf, nameOf, opening, ownTags, pathOf, sizeOf } from "./hits.js";
import { Unloaded, useLoad } from "./loading.js";
import { attempt } from "./notices.js";
import { chunks } from "./selection-requests.js";
import { useHits } from "./sequence.js";
import { AFRESH, known, state } from "./state.js";
import { Button, Empty, Icon, Link, ask, counted, html, useState } from "./ui.js";

const PAGE = 40;
const MOST_PARTS = 10_000;

const get = async (body, signal) => (await call(route(state().collection, "get"), { body: { ...body, include_text: false }, signal })).items;

async function fetchGroups(offset, signal) {
  await finishDeleting();
  return call(route(state().collection, "duplicates"), { body: { offset, limit: PAGE }, signal });
}

// Resolves to the files as they are now, by their ids, without those that have been deleted.
async function fetchFiles(files, fields, signal) {
  const { collection } = state();
  const found = await Promise.all(chunks(files.map(({ id }) => id), known.health.limits.results).map((ids) => get({ ids, ...fields }, signal)));
  const items = new Map(found.flat().map((item) => [item.id, item]));
  // A table or an archive has no item of its own, so its first row or member stands for it.
  async function entry({ id, name, size }) {
    const item = items.get(id) ?? (await get({ files: [id], limit: 1 }, signal))[0];
    const whole = item && !items.has(id) && { isWhole: true, title: name, thumbnail_url: null, selection: { files: [id] }, rows: isRow(item) && about(item).rows };
    return item && [id, { ...asHit(collection, item), size, ...whole }];
  }
  return new Map((await Promise.all(files.map(entry))).filter(Boolean));
}

const typedTitle = (file) => (file.title === about(file).title ? null : file.title);
const correctedDate = (file) => (about(file).date_source === "user" ? about(file).date : null);

// The user's edits cannot be made again, so the file that stays takes over those that it lacks. Returns that PATCH.
function inheritance(kept, others) {
  const tags = [...new Set([kept, ...others].flatMap(ownTags))];
  const fields = others.flatMap(({ metadata }) => Object.entries(metadata)).filter(([name]) => !["_file", "tags"].includes(name) && !Object.hasOwn(kept.metadata, name));
  const metadata = { ...Object.fromEntries(fields), ...(tags.length > ownTags(kept).length && { tags }) };
  const [title, date] = [typedTitle, correctedDate].map((edit) => !edit(kept) && others.map(edit).find(Boolean));
  return { ...(Object.keys(metadata).length && { metadata }), ...(title && { title }), ...(date && { date }) };
}

// What would go with `other`, and that the kept file cannot take over.
function losses(other, kept, patch) {
  if (other.isWhole || kept.isWhole) return ["any titles, tags and corrections on it, its rows or its members"];
  const differs = (edit, inherited) => edit(other) && edit(other) !== (edit(kept) ?? inherited);
  return [
    differs(typedTitle, patch.title) && `the title “${other.title}”`,
    differs(correctedDate, patch.date) && `the corrected date ${dateOf(other)}`,
    other.parts.some(({ text_source }) => text_source === "user") && "your corrections of its text",
    about(other).companions && `its companions ${[about(other).companions].flat().join(", ")}`,
    about(other).kind === "mail" && "any attachments, with their titles and tags",
  ].filter(Boolean);
}

// Resolves to whether the others were deleted. The files are fetched again, as they may have been edited or deleted since.
async function keepOnly(keptId, group, onUndo) {
  await finishDeleting();
  const files = await fetchFiles(group.files, { parts: [0, MOST_PARTS] });
  const kept = files.get(keptId);
  if (!kept) throw new ApiError("That copy has been deleted, so the others were kept.", 404);
  const others = [...files.values()].filter((file) => file !== kept);
  const patch = kept.isWhole ? {} : inheritance(kept, others.filter(({ isWhole }) => !isWhole));
  const lost = others.flatMap((other) => losses(other, kept, patch).map((loss) => html`<li>${pathOf(other)}: ${loss}</li>`));
  if (lost.length && !(await ask("Delete the other copies?", html`<p>These would be lost with them:</p><ul class="entries">${lost}</ul>`, "Delete"))) return false;
  if (Object.keys(patch).length) await call(route(kept.collection, `items/${encodeURIComponent(kept.id)}`), { method: "PATCH", body: patch, headers: { "If-Match": `"${kept.version}"` } });
  if (others.length) await deleteFiles(others, onUndo);
  return true;
}

function Group({ group, files, onSettled }) {
  const { identical } = group;
  const keep = async (id) => (await keepOnly(id, group, () => onSettled(null))) && onSettled("kept");
  const card = ([id, file], place) => html`<li key=${id}>
    <${Link} class="opens" to=${opening(file)} aria-label="Open ${pathOf(file)}"><${Picture} hit=${file} size="small"><${Icon} name=${KINDS[kindOf(file)].icon} /><//><//>
    <h3>${nameOf(file)}</h3>
    <p class="hint">${[dateOf(file, { hasTime: true }), file.size && sizeOf(file.size)].filter(Boolean).join(" · ")}</p>
    <p class="hint">${String(about(file).folder ?? "").split("/").slice(-3).join(" / ")}</p>
    <p class="labels">${[!place && !identical && "Best copy", ...ownTags(file)].filter(Boolean).map((label) => html`<span>${label}</span>`)}</p>
    ${known.mayWrite && html`<${Button} class=${place ? "" : "primary"} aria-label="Keep only this: ${pathOf(file)}" onClick=${() => attempt(() => keep(id))}>Keep only this<//>`}
  </li>`;
  return html`<section class="card duplicates">
    <div class="summary"><h2>${counted(files.length, identical ? "identical file" : "nearly identical file")}</h2><${Button} class="link" onClick=${() => onSettled("skipped")}>Skip<//></div>
    <ul>${files.map(card)}</ul>
  </section>`;
}

// Comparing a large collection takes seconds, so the groups are not fetched again after each choice.
function Groups() {
  const [[round, setRound], [outcomes, setOutcomes]] = [useState({ number: 0, skipped: 0 }), useState(new Map())];
  const load = useLoad(round.number, (signal) => fetchGroups(round.skipped, signal));
  const { groups = [], total, saving } = load.value ?? {};
  const stored = useLoad(load.value ?? null, (signal) => fetchFiles(groups.flatMap(({ files }) => files), {}, signal), known.edits);
  const filesOf = (group) => group.files.map(({ id }) => [id, stored.value?.get(id)]).filter(([, file]) => file && !isDeleted(file));
  const open = groups.filter((group) => !outcomes.get(group) && filesOf(group).length > 1);
  useHits(open.flatMap(filesOf).map(([, file]) => file));
  if (!load.value || !stored.value) return html`<${Unloaded} load=${load.value ? stored : load} label="Comparing the files" />`;
  if (!total) return html`<${Empty} title="No duplicates" text="No two files of this collection are the same, or nearly the same." />`;
  const settle = (group) => (outcome) => setOutcomes((before) => new Map(before).set(group, outcome));
  const next = () => setRound({ number: round.number + 1, skipped: round.skipped + groups.filter((group) => outcomes.get(group) !== "kept" && filesOf(group).length > 1).length });
  return html`<p role="status">${counted(total, "group")}, whose extra copies take ${sizeOf(saving)}</p>
    ${known.mayWrite && html`<p class="hint">The copy that you keep takes over the others' tags, and their title or corrected date if it has none. You are asked before anything else is lost. Watched files stay on their disk.</p>`}
    ${open.map((group) => html`<${Group} key=${group.files[0].id} group=${group} files=${filesOf(group)} onSettled=${settle(group)} />`)}
    ${round.skipped + groups.length < total ? html`<${Button} class="more" onClick=${next}>Next groups<//>` : !open.length && html`<${Empty} title="You have been through all the groups" />`}`;
}

export default function DuplicatesView() {
  const { collection } = state();
  const choice = ({ name }) => html`<li><${Link} to=${{ collection: name }}>${name}<//></li>`;
  return html`<div class="stack">
    <h2 class="trail"><${Link} to=${{ ...AFRESH, view: "library" }}>Library<//> / Duplicates${collection && ` in ${collection}`}</h2>
    ${collection ? html`<${Groups} key=${collection} />` : html`<ul class="chips">${known.collections.map(choice)}</ul>`}
  </div>`;
}
