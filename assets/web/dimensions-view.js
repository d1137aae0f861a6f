// One query through each Matryoshka size's own index.

import { call } from "./api.js";
import { element, empty } from "./dom.js";
import { nameOf, opening, placeOf } from "./hits.js";
import { hasQuery, searchRequest, send } from "./request.js";
import { invitation } from "./search-view.js";
import { follow, inScope, known } from "./state.js";

const identity = (hit) => JSON.stringify([hit.collection, hit.id, hit.part]);

function size(bytes) {
  return bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toLocaleString(undefined, { maximumFractionDigits: 1 })} MB`;
}

export function line(hit, note) {
  const picture = hit.thumbnail_url ? element("img", { src: hit.thumbnail_url, alt: "" }) : element("i", { className: `dot ${hit.modality}`, title: hit.modality });
  const name = [nameOf(hit), placeOf(hit)].filter(Boolean).join(", ");
  const link = element("a", {}, picture, element("span", {}, name), note && element("em", {}, note), element("small", {}, hit.similarity?.toFixed(3)));
  return element("li", {}, follow(link, opening(hit)));
}

function column(dimensions, reply, widest) {
  const best = new Set(widest.results.map(identity));
  const shared = reply.results.filter((hit) => best.has(identity(hit))).length;
  const indexes = inScope().flatMap((collection) => collection.indexes.filter((index) => index.dimensions === dimensions));
  const unready = indexes.find(({ status }) => ["building", "over_budget"].includes(status));
  const figures = {
    Overlap: `${shared} of ${best.size}`,
    Time: `${reply.timings.search_ms.toFixed(1)} ms`,
    Index: unready?.status.replace("_", " ") ?? size(indexes.reduce((sum, { bytes }) => sum + bytes, 0)),
  };
  return element(
    "section",
    { className: "card column" },
    element("h2", {}, `${dimensions} `, element("small", {}, `dimensions, ${reply.plan}`)),
    element("dl", {}, Object.entries(figures).map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)))),
    element("ol", { className: "lines" }, reply.results.map((hit) => line(hit, !best.has(identity(hit)) && "differs"))),
  );
}

export async function dimensionsView(signal) {
  const sizes = known.health.dimensions;
  if (!hasQuery()) {
    return invitation("How few dimensions are enough?", "A vector's first values are a smaller vector. Search, and see what each size finds, how fast, and in how much memory.");
  }
  const requests = sizes.map((dimensions) => searchRequest({ dimensions, limit: 10, per_item: undefined, mode: "vector", min_relevance: undefined }));
  const replies = [];
  for (const request of requests) {
    await send(request, signal); // The first one may have to load the index, which is not a search's time.
    replies.push(await send(request, signal));
  }
  known.collections = (await call("/collections", { signal })).collections;
  if (!replies.at(-1).results.length) return { content: empty("No hits", "Try another kind of hit, or fewer filters.") };
  return {
    content: element("div", { className: "columns" }, sizes.map((dimensions, place) => column(dimensions, replies[place], replies.at(-1)))),
    request: requests[0],
    status: `By meaning, on ${known.health.device}. Overlap is with the top ten at ${sizes.at(-1)}. A small collection is scanned.`,
  };
}
