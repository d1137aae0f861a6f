// Groups of identical and nearly identical files, side by side, so that the user can keep one of each.

import { call, route } from "./api.js";
import { deleteFiles, finishDeleting } from "./deleting.js";
import { Picture } from "./entries.js";
import { KINDS, about, asHit, dateOf, isRow, kindOf, nameOf, opening, ownTags, pathOf, sizeOf } from "./hits.js";
import { Unloaded, useLoad } from "./loading.js";
import { attempt } from "./notices.js";
import { chunks } from "./selection-requests.js";
import { useHits } from "./sequence.js";
import { AFRESH, known, state } from "./state.js";
import { Button, Empty, Icon, Link, counted, html, useState } from "./ui.js";

const PAGE = 40;

async function fetchGroups(offset, signal) {
  await finishDeleting();
  const { collection } = state();
  const get = async (body) => (await call(route(collection, "get"), { body: { ...body, include_text: false }, signal })).items;
  const reply = await call(route(collection, "duplicates"), { body: { offset, limit: PAGE }, signal });
  const ids = reply.groups.flatMap(({ files }) => files.map(({ id }) => id));
  const items = new Map((await Promise.all(chunks(ids, known.health.limits.results).map((some) => get({ ids: some })))).flat().map((item) => [item.id, item]));
  // A table or an archive has no item of its own, so its first row or member stands for it.
  async function entry({ id, name, size }) {
    const item = items.get(id) ?? (await get({ files: [id], limit: 1 }))[0];
    const whole = item && !items.has(id) && { isWhole: true, title: name, thumbnail_url: null, selection: { files: [id] }, rows: isRow(item) && about(item).rows };
    return item && { ...asHit(collection, item), size, ...whole };
  }
  const groups = await Promise.all(reply.groups.map(async (group) => ({ ...group, files: (await Promise.all(group.files.map(entry))).filter(Boolean) })));
  return { ...reply, groups };
}

// A title, tags and a corrected date cannot be made again, so the file that stays takes over those that it lacks.
async function inherit(kept, others) {
  const path = route(kept.collection, `items/${encodeURIComponent(kept.id)}`);
  const now = await call(path);
  const tags = [...new Set([now, ...others].flatMap(ownTags))];
  const title = !now.title && others.find((other) => other.title)?.title;
  const [dated] = [now, ...others].filter((file) => about(file).date_source === "user");
  const body = { ...(tags.length > ownTags(now).length && { metadata: { tags } }), ...(title && { title }), ...(dated && dated !== now && { date: about(dated).date }) };
  if (Object.keys(body).length) await call(path, { method: "PATCH", body, headers: { "If-Match": `"${now.version}"` } });
}

function Group({ files, identical, onSettled }) {
  async function keep(kept) {
    const others = files.filter((file) => file !== kept);
    if (!kept.isWhole) await inherit(kept, others.filter(({ isWhole }) => !isWhole));
    await deleteFiles(others, () => onSettled(null));
    onSettled("kept");
  }
  const card = (file, place) => html`<li key=${file.id}>
    <${Link} class="opens" to=${opening(file)} aria-label="Open ${pathOf(file)}"><${Picture} hit=${file} size="small"><${Icon} name=${KINDS[kindOf(file)].icon} /><//><//>
    <h3>${nameOf(file)}</h3>
    <p class="hint">${[dateOf(file, { hasTime: true }), file.size && sizeOf(file.size)].filter(Boolean).join(" · ")}</p>
    <p class="hint">${String(about(file).folder ?? "").split("/").slice(-3).join(" / ")}</p>
    <p class="labels">${[!place && !identical && "Best copy", ...ownTags(file)].filter(Boolean).map((label) => html`<span>${label}</span>`)}</p>
    ${known.mayWrite && html`<${Button} class=${place ? "" : "primary"} aria-label="Keep only this: ${pathOf(file)}" onClick=${() => attempt(() => keep(file))}>Keep only this<//>`}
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
  const open = groups.filter((group) => !outcomes.get(group) && group.files.length > 1);
  useHits(open.flatMap(({ files }) => files));
  if (!load.value) return html`<${Unloaded} load=${load} label="Comparing the files" />`;
  if (!total) return html`<${Empty} title="No duplicates" text="No two files of this collection are the same, or nearly the same." />`;
  const settle = (group) => (outcome) => setOutcomes((before) => new Map(before).set(group, outcome));
  const next = () => setRound({ number: round.number + 1, skipped: round.skipped + groups.filter((group) => outcomes.get(group) !== "kept").length });
  return html`<p role="status">${counted(total, "group")}, whose extra copies take ${sizeOf(saving)}</p>
    ${known.mayWrite && html`<p class="hint">The copy that you keep takes over the others' tags, and their title or corrected date if it has none. Watched files stay on their disk.</p>`}
    ${open.map((group) => html`<${Group} key=${group.files[0].id} ...${group} onSettled=${settle(group)} />`)}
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
