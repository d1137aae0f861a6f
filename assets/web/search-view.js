// The hits of a search: photos and videos in grids, the rest in rows, and the weak ones folded away.

import { Answer, isQuestion } from "./answer.js";
import { CurlButton } from "./curl.js";
import { isDeleted } from "./deleting.js";
import { Grid, Rows } from "./entries.js";
import { FACETS, Filters } from "./facets.js";
import { conditions } from "./filters.js";
import { identity, isVisual } from "./hits.js";
import { More, Unloaded, useKeptScroll, usePages } from "./loading.js";
import { isBusy, workLeft } from "./progress.js";
import { PAGE, searchRequest, send } from "./request.js";
import { SelectButton } from "./selection.js";
import { useHits } from "./sequence.js";
import { go, inScope, known, listId, place, redraw, state } from "./state.js";
import { Button, Empty, Link, counted, html, useState } from "./ui.js";
import { Understood } from "./understood.js";

const EXAMPLES = ["a tabby kitten", "leaving for outer space", "what will the weather be like?", "how to make green tea", "something for breakfast", "ERR-1042"];
const LAST_OFFSET = 10_000;

export function Examples() {
  const example = (q) => html`<li><${Link} to=${{ q, ignore: "" }}>${q}<//></li>`;
  return inScope().some(({ name }) => name === "demo") && html`<ul class="chips examples" aria-label="Examples">${EXAMPLES.map(example)}</ul>`;
}

export function timings({ timings: { embed_ms, search_ms } }) {
  return `in ${Math.round(embed_ms + search_ms).toLocaleString()} ms`;
}

function IndexingNotice() {
  const busy = inScope().find(isBusy);
  const [wasBusy] = useState(Boolean(busy));
  const left = busy && (busy.pending.paused ? "which is paused" : workLeft(busy));
  const text = busy ? `Some files may be missing from these hits while ${busy.name} is indexed: ${left}.` : "Indexing has finished.";
  return (busy || wasBusy) && html`<p class="notice small">${text} <${Button} class="link" onClick=${() => go({})}>Search again<//></p>`;
}

// Splits the hits into grids and runs of rows. The best hit stays first, and a later page never moves what is shown already.
function sectionsOf(pages) {
  const [sections, seen] = [[], new Set()];
  for (const page of pages) {
    // What is added meanwhile may push a hit onto the next page.
    const hits = page.hits.filter((hit) => !seen.has(identity(hit)) && seen.add(identity(hit)) && !isDeleted(hit));
    const [pictures, others] = [hits.filter(isVisual), hits.filter((hit) => !isVisual(hit))];
    const lead = Math.max(0, hits.findIndex(isVisual));
    for (const run of [others.slice(0, lead), pictures, others.slice(lead)].filter(({ length }) => length)) {
      if (sections.length && isVisual(sections.at(-1)[0]) === isVisual(run[0])) sections.at(-1).push(...run);
      else sections.push(run);
    }
  }
  return sections;
}

const Sections = ({ sections, label }) => sections.map((hits) => html`<${isVisual(hits[0]) ? Grid : Rows} hits=${hits} label=${label} />`);

async function fetchHits(offset, fields, signal) {
  const request = searchRequest();
  const reply = await send({ ...request, body: { ...request.body, offset, ...fields } }, signal);
  const hasMore = reply.results.length === PAGE && !reply.left_out && offset + PAGE <= LAST_OFFSET;
  return { request, reply, hits: reply.results, next: hasMore ? offset + PAGE : null };
}

function Hits() {
  const own = place();
  const strong = usePages("strong", (offset, signal) => fetchHits(offset, { facets: offset ? null : FACETS }, signal), known.edits);
  const sections = sectionsOf(strong.value ?? []);
  const [first, last] = [strong.value?.[0], strong.value?.at(-1)];
  const isUnfolded = Boolean(own.isUnfolded && last?.reply.left_out);
  // The weak hits come after the strong ones, so their first page starts where those end.
  async function fetchWeak(offset, signal) {
    if (!isUnfolded) return { hits: [], next: null };
    const page = await fetchHits(offset || strong.value.flatMap(({ hits }) => hits).length, { min_relevance: 0 }, signal);
    return { ...page, hits: page.hits.filter((hit) => !sections.flat().some((other) => identity(other) === identity(hit))) };
  }
  const weak = usePages(isUnfolded ? "weak" : "folded", fetchWeak, known.edits);
  const weakSections = sectionsOf(weak.value ?? []);
  useHits([...sections, ...weakSections].flat());
  useKeptScroll(Boolean(first && (!isUnfolded || weak.value)));
  if (!first) return html`<${Filters} /><${Unloaded} load=${strong} label="Searching" />`;

  const count = sections.flat().length;
  const status = count ? `${last.next === null ? "" : "The first "}${counted(count, "hit")}, ${timings(first.reply)}${first.reply.sampled ? ", by a sample of the file" : ""}` : "No hits";
  const isNarrowed = conditions().length || state().modality || state().collection;
  function unfold() {
    own.isUnfolded = !isUnfolded;
    redraw();
  }
  return html`<${Filters} counted=${first.reply.facets} />
    <${Understood} understood=${first.reply.understood} />
    <${IndexingNotice} />
    ${isQuestion() && count > 0 && html`<${Answer} id=${listId()} />`}
    <div class="summary"><p role="status">${status}</p><${CurlButton} request=${first.request} />${count > 0 && html`<${SelectButton} />`}</div>
    <h2 class="unseen">Hits</h2>
    <div id="hits"><${Sections} sections=${sections} label="Hits" /><${More} pages=${strong} /></div>
    ${!count && html`<${Empty} title="Nothing found" text=${isNarrowed ? "Nothing fits well, within the filters that you have chosen." : "Nothing that has been added fits this well."} />`}
    ${last.reply.left_out && html`<${Button} class="more" aria-expanded=${isUnfolded} onClick=${unfold}>${isUnfolded ? "Hide" : "Show"} weaker matches<//>`}
    ${isUnfolded && html`<div id="weak">${weak.value ? html`<${Sections} sections=${weakSections} label="Weak matches" /><${More} pages=${weak} />` : html`<${Unloaded} load=${weak} />`}</div>`}`;
}

export function SearchView() {
  if (known.health.status === "loading") return null;
  // An example would find the wrong samples while the right one has no vector or no transcript.
  const isDemoLoading = inScope().some((each) => each.name === "demo" && isBusy(each) && !each.pending.paused);
  if (!EXAMPLES.includes(state().q) || !isDemoLoading) return html`<${Hits} />`;
  return html`<${Empty} title="The samples are still loading" text="The hits will show here by themselves, as soon as all can be found."><progress aria-label="Loading" /><//>`;
}
