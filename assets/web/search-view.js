// One ranked list of hits, or what to try before there is a query.

import { button, counted, element, empty, say } from "./dom.js";
import { FACETS, facetChips } from "./facets.js";
import { conditions, suggestFields, withConditions } from "./filters.js";
import { card } from "./hits.js";
import { paged } from "./paging.js";
import { isIndexing, workLeft } from "./progress.js";
import { PAGE, hasQuery, searchRequest, send } from "./request.js";
import { follow, go, inScope, state } from "./state.js";
import { understoodChips } from "./understood.js";

const EXAMPLES = ["a tabby kitten", "leaving for outer space", "what will the weather be like?", "how to make green tea", "something for breakfast", "ERR-1042"];
const LAST_OFFSET = 10_000;

const again = () => go({}, { afresh: true });

export function invitation(title, text) {
  const hasDemo = inScope().some(({ name }) => name === "demo");
  const examples = EXAMPLES.map((q) => element("li", {}, follow(element("a", {}, q), { q, weak: "", ignore: "" })));
  return { content: empty(title, text, hasDemo && element("ul", { className: "chips", ariaLabel: "Examples" }, examples)) };
}

export function timings({ timings: { embed_ms, search_ms } }) {
  return `in ${Math.round(embed_ms + search_ms).toLocaleString()} ms`;
}

// An example would find the wrong samples while the right one has no vector.
function waitForDemo() {
  const isLoading = () => inScope().some((each) => each.name === "demo" && isIndexing(each) && !each.pending.paused);
  if (!EXAMPLES.includes(state().q) || !isLoading()) return null;
  const content = empty("The samples are still loading", "The hits will show here by themselves, as soon as all can be found.", element("progress", { ariaLabel: "Loading" }));
  return { content, onTick: () => isLoading() || again() };
}

function indexingNotice() {
  const busy = () => inScope().find(isIndexing);
  if (!busy()) return {};
  const text = element("span", {});
  const notice = element("p", { className: "notice small" }, text, " ", button("Search again", again, "link"));
  const onTick = () => {
    const left = busy() && (busy().pending.paused ? "which is paused" : workLeft(busy()));
    text.textContent = left ? `Some files are missing from these hits while ${busy().name} is indexed: ${left}.` : "Indexing has finished.";
  };
  onTick();
  return { notice, onTick };
}

function nothingFound(hasWeaker) {
  const isNarrowed = conditions().length || state().modality || state().collection;
  const advice = isNarrowed ? "Nothing fits, within what you have chosen above." : "Nothing that has been added fits this.";
  const weaker = hasWeaker && follow(element("a", { className: "button" }, "Show weaker matches"), { weak: "1" });
  return empty("Nothing found", advice, weaker);
}

export async function searchView(signal) {
  if (!hasQuery()) {
    const count = () => inScope().reduce((sum, each) => sum + each.count, 0);
    const shown = count();
    const text = "Describe a photo, ask a question, or type a name or a number. You can also drop any file here, or speak.";
    return { ...invitation(`Search ${counted(shown, "item")}`, text), onTick: () => count() === shown || again() };
  }
  const waiting = waitForDemo();
  if (waiting) return waiting;
  const [request, hits, seen] = [searchRequest(), [], new Set()];
  const list = element("ol", { className: "hits ranked", ariaLabel: "Hits" });
  const weaker = follow(element("a", { className: "more" }, "Show weaker matches"), { weak: "1" });
  let first, status;
  const more = await paged(list, async (offset) => {
    const reply = await send({ ...request, body: { ...request.body, offset, facets: offset ? null : FACETS } }, signal);
    first ??= reply;
    // What is added meanwhile may push a hit onto the next page.
    const identity = (hit) => JSON.stringify([hit.collection, hit.id, hit.part]);
    const fresh = reply.results.filter((hit) => !seen.has(identity(hit)) && seen.add(identity(hit)));
    hits.push(...fresh);
    list.append(...fresh.map((hit) => card(hit)));
    const hasMore = reply.results.length === PAGE && !reply.left_out && offset + PAGE <= LAST_OFFSET;
    weaker.hidden = !reply.left_out;
    status = `${hasMore ? "The first " : ""}${counted(hits.length, "hit")}, ${timings(first)}${first.sampled ? ", by a sample of the file" : ""}`;
    if (list.isConnected) say(status);
    return hasMore ? offset + PAGE : null;
  });
  suggestFields(hits);
  const { notice, onTick } = indexingNotice();
  if (!hits.length) return { content: [notice, understoodChips(first), nothingFound(first.left_out)], request, status: "No hits", onTick };
  if (hits.every(({ modality }) => modality === "image")) list.classList.replace("ranked", "tiles");
  const items = new Set(hits.map(({ id }) => id)).size;
  const chips = facetChips(first.facets, items, conditions(), (condition) => go(withConditions([...conditions(), condition])));
  return { content: [notice, understoodChips(first), chips, element("h2", { className: "unseen" }, "Hits"), list, more, weaker], request, hits, status, onTick };
}
