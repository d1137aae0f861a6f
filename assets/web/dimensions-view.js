// One query through each Matryoshka size's own index.

import { CurlButton } from "./curl.js";
import { nameOf, opening, placeOf, sizeOf } from "./hits.js";
import { Unloaded, useLoad } from "./loading.js";
import { hasQuery, searchRequest, send } from "./request.js";
import { Examples } from "./search-view.js";
import { look } from "./server.js";
import { inScope, known, listId } from "./state.js";
import { Empty, Link, html } from "./ui.js";

const identity = (hit) => JSON.stringify([hit.collection, hit.id, hit.part]);

export function line(hit, note) {
  const picture = hit.thumbnail_url ? html`<img src=${hit.thumbnail_url} alt="" />` : html`<i class="dot ${hit.modality}" title=${hit.modality} />`;
  const name = [nameOf(hit), placeOf(hit)].filter(Boolean).join(", ");
  return html`<li><${Link} to=${opening(hit)}>${picture}<span>${name}</span>${note && html`<em>${note}</em>`}<small>${hit.similarity?.toFixed(3)}</small><//></li>`;
}

function column(dimensions, reply, widest) {
  const best = new Set(widest.results.map(identity));
  const shared = reply.results.filter((hit) => best.has(identity(hit))).length;
  const indexes = inScope().flatMap((collection) => collection.indexes.filter((index) => index.dimensions === dimensions));
  const unready = indexes.find(({ status }) => ["building", "over_budget"].includes(status));
  const figures = {
    Overlap: `${shared} of ${best.size}`,
    Time: `${reply.timings.search_ms.toFixed(1)} ms`,
    Index: unready?.status.replace("_", " ") ?? sizeOf(indexes.reduce((sum, { bytes }) => sum + bytes, 0)),
  };
  return html`<section class="card column">
    <h2>${dimensions} <small>dimensions, ${reply.plan}</small></h2>
    <dl>${Object.entries(figures).map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>
    <ol class="lines">${reply.results.map((hit) => line(hit, !best.has(identity(hit)) && "differs"))}</ol>
  </section>`;
}

async function compare(signal) {
  const requests = known.health.dimensions.map((dimensions) => searchRequest({ dimensions, limit: 10, per_item: undefined, mode: "vector", min_relevance: undefined }));
  const replies = [];
  for (const request of requests) {
    await send(request, signal); // The first one may have to load the index, which is not a search's time.
    replies.push(await send(request, signal));
  }
  await look();
  return { request: requests[0], replies };
}

function Columns() {
  const load = useLoad(listId(), compare);
  if (!load.value) return html`<${Unloaded} load=${load} label="Searching" />`;
  const [sizes, { request, replies }] = [known.health.dimensions, load.value];
  if (!replies.at(-1).results.length) return html`<${Empty} title="No hits" text="Try fewer filters." />`;
  return html`<div class="summary">
      <p role="status">By meaning, on ${known.health.device}. Overlap is with the top ten at ${sizes.at(-1)}. A small collection is scanned.</p><${CurlButton} request=${request} />
    </div>
    <div class="columns">${sizes.map((dimensions, place) => column(dimensions, replies[place], replies.at(-1)))}</div>`;
}

export default function DimensionsView() {
  if (hasQuery()) return known.health.dimensions && html`<${Columns} />`;
  return html`<${Empty} title="How few dimensions are enough?" text="A vector's first values are a smaller vector. Search, and see what each size finds, how fast, and in how much memory."><${Examples} /><//>`;
}
