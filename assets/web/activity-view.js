// What is being indexed, what has failed or was skipped, and the watched folders.

import { call, route } from "./api.js";
import { FolderForm, FolderRow } from "./folders.js";
import { about, asHit, fileName, opening, pathOf } from "./hits.js";
import { useLoad } from "./loading.js";
import { attempt } from "./notices.js";
import { isBusy, isIndexing, workLeft } from "./progress.js";
import { edited, look } from "./server.js";
import { AFRESH, known } from "./state.js";
import { Button, Empty, Icon, Link, counted, html, useState } from "./ui.js";
import { UploadList } from "./upload-list.js";

const NEXT_SHOWN = 3;
const FILES_SHOWN = 20;
const DAY_MS = 86_400_000;

// A file that is refused outright has no item, so only its job knows of it.
const refusals = (jobs, name) =>
  jobs
    .filter(({ collection, created_at }) => collection === name && Date.now() - Date.parse(created_at) < DAY_MS)
    .flatMap(({ failed, error }) => [...failed.filter(({ id }) => id === null).map(({ message }) => message), ...(error ? [error] : [])]);

async function itemsOf(name, body, signal) {
  const { items, total } = await call(route(name, "get"), { body: { ...body, include_text: false }, signal });
  return { hits: items.map((item) => asHit(name, item)), total };
}

// Files by their paths, each with the cause that `causeOf` gives.
function Troubles({ collection: { name, count, failed }, selection, verb, causeOf, children }) {
  const [limit, setLimit] = useState(FILES_SHOWN);
  const { value: { hits, total } = {} } = useLoad(name, (signal) => itemsOf(name, { ...selection, limit }, signal), [count, failed, limit, known.edits, isIndexing(known.collections.find((each) => each.name === name)) && known.looks].join());
  const most = known.health.limits.results;
  const entry = (hit) => html`<li><div><${Link} to=${opening(hit)}>${pathOf(hit)}<//><p class="hint">${String(causeOf(hit)).replace(`${fileName(hit)}: `, "")}</p></div></li>`;
  return total > 0 && html`<details class="troubles" open=${verb === "failed" || null}>
    <summary>${counted(total, "file")} ${verb}</summary>
    <ul class="entries">${hits.map(entry)}</ul>
    <div class="row actions">${children}${total > hits.length && hits.length < most && html`<${Button} class="link" onClick=${() => setLimit(Math.min(5 * limit, most))}>Show more of the ${total.toLocaleString()}<//>`}</div>
  </details>`;
}

function Collection({ collection, jobs }) {
  const { name, count, pending } = collection;
  // A key with a filter may neither list folders nor retry, as both are about the whole collection.
  const isWhole = !known.access.filter;
  async function fetchReport(signal) {
    const folders = isWhole ? (await call(route(name, "folders"), { signal })).folders : [];
    return { folders, next: isIndexing(collection) ? (await itemsOf(name, { status: "pending", limit: NEXT_SHOWN }, signal)).hits : [] };
  }
  const { folders = [], next = [] } = useLoad(name, fetchReport, `${known.looks} ${known.edits}`).value ?? {};
  const refused = [...new Set(refusals(jobs, name))].slice(0, FILES_SHOWN);
  const retry = () => attempt(() => call(route(name, "retry"), { method: "POST" }).then(edited));
  const isTroubled = folders.some(({ status, held }) => status === "unavailable" || held);
  const isChosenPause = pending.paused === known.health.indexing.paused?.message;
  return html`<section class="card stack">
    <div class="summary"><h2><${Link} to=${{ ...AFRESH, view: "library", collection: name }}>${name}<//></h2><small>${counted(count, "item")}</small></div>
    <p class="row">${isBusy(collection) && !pending.paused && html`<progress aria-label="Indexing ${name}" />`}${isTroubled && !isBusy(collection) ? "A watched folder needs a look" : workLeft(collection)}</p>
    ${pending.paused && !isChosenPause && html`<p class="notice">Paused: ${pending.paused} It goes on by itself once that is put right.</p>`}
    ${next.length > 0 && html`<p class="hint">Waiting: ${next.map((hit) => fileName(hit) || pathOf(hit)).join(", ")}</p>`}
    ${folders.length > 0 && html`<ul class="entries" aria-label="Watched folders of ${name}">${folders.map((folder) => html`<${FolderRow} key=${folder.id} collection=${name} folder=${folder} />`)}</ul>`}
    <${Troubles} collection=${collection} selection=${{ status: "failed" }} verb="failed" causeOf=${({ error }) => error}>
      ${known.mayWrite && isWhole && html`<${Button} aria-label="Try them again: ${name}" onClick=${retry}>Try them again<//>`}
    <//>
    <${Troubles} collection=${collection} selection=${{ filter: { "_file.skipped": { $exists: true } } }} verb="found by name only" causeOf=${(hit) => about(hit).skipped} />
    ${refused.length > 0 && html`<h3>Not added, in the last day</h3><ul class="entries">${refused.map((message) => html`<li>${message}</li>`)}</ul>`}
  </section>`;
}

function PauseButton() {
  const { paused } = known.health.indexing;
  const press = () => attempt(() => call(paused ? "/resume" : "/pause", { method: "POST" }).then(look));
  return known.access.owner && html`<${Button} class=${paused ? "primary" : ""} onClick=${press}><${Icon} name=${paused ? "play" : "pause"} />${paused ? "Resume indexing" : "Pause indexing"}<//>`;
}

export default function ActivityView() {
  const jobs = useLoad("jobs", (signal) => call("/jobs?ids=false", { signal }), known.looks).value?.jobs ?? [];
  const { paused } = known.health.indexing;
  return html`<div class="stack">
    <div class="summary"><h2 class="heading">Activity</h2><${PauseButton} /></div>
    ${paused && html`<p id="paused" class="notice">${paused.cause === "owner" ? "Indexing is paused until the owner resumes it." : paused.message} Search goes on.</p>`}
    <${UploadList} />
    ${known.collections.map((collection) => html`<${Collection} key=${collection.name} collection=${collection} jobs=${jobs} />`)}
    ${!known.collections.length && html`<${Empty} title="Nothing has been added yet" text="What is being indexed will show here." />`}
    ${known.access.owner && html`<${FolderForm} />`}
  </div>`;
}
