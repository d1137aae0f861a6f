// Hits by kind, or what to try before there is a query.

import { button, counted, element, empty } from "./dom.js";
import { suggestFields } from "./filters.js";
import { KINDS, cards } from "./hits.js";
import { PAGE, hasQuery, searchRequest, send } from "./request.js";
import { follow, go, inScope, known, state } from "./state.js";

const EXAMPLES = ["a tabby kitten", "leaving for outer space", "what will the weather be like?", "how to make green tea", "something for breakfast", "ERR-1042"];

export function invitation(title, text) {
  const hasDemo = inScope().some(({ name }) => name === "demo");
  const examples = EXAMPLES.map((q) => element("li", {}, follow(element("a", {}, q), { q })));
  return { content: empty(title, text, hasDemo && element("ul", { className: "chips", ariaLabel: "Examples" }, examples)) };
}

export function timings({ timings: { embed_ms, search_ms }, plan }) {
  const embedding = embed_ms >= 0.1 ? `embedded in ${Math.round(embed_ms).toLocaleString()} ms on ${known.health.device}, ` : "";
  return `${embedding}searched in ${search_ms.toFixed(1)} ms (${plan})`;
}

function section(kind, hits, { limit, per_modality }) {
  const { modality } = state();
  const all = !modality && hits.length === per_modality && follow(element("a", { ariaLabel: `See more: ${KINDS[kind]}` }, "See more"), { modality: kind, limit: per_modality === PAGE ? 2 * PAGE : "" });
  const canGrow = modality && hits.length === limit && limit + PAGE <= known.health.limits.results;
  return element(
    "section",
    { className: "kind" },
    element("div", { className: "summary" }, element("h2", {}, KINDS[kind]), all),
    cards(hits, kind),
    canGrow && button("Show more", () => go({ limit: limit + PAGE }), "more"),
  );
}

export async function searchView(signal) {
  if (!hasQuery()) {
    const items = counted(inScope().reduce((sum, { count }) => sum + count, 0), "item");
    return invitation(`Search ${items} by meaning`, "Words find photos and speech, and a photo finds notes. Type in any language, drop or paste a picture, or speak.");
  }
  const request = searchRequest();
  const reply = await send(request, signal);
  const hits = reply.results;
  suggestFields(hits);
  const kinds = [...new Set(hits.map((hit) => hit.modality))];
  const content = hits.length
    ? kinds.map((kind) => section(kind, hits.filter((hit) => hit.modality === kind), request.body))
    : empty("No hits", "Try other words, another kind of hit, searching by meaning, or fewer filters.");
  return { content, request, hits, status: `${counted(hits.length, "hit")}, ${timings(reply)}` };
}
