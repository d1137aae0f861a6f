// What is being indexed, what has failed, and the watched folders.

import { call, route } from "./api.js";
import { button, complain, counted, element, empty, refill } from "./dom.js";
import { folderForm, folderRow } from "./folders.js";
import { nameOf, opening } from "./hits.js";
import { isBusy, isIndexing, workLeft } from "./progress.js";
import { TOP_FOLDER, follow, known } from "./state.js";

const NEXT_SHOWN = 3;
const FAILURES_SHOWN = 20;
const DAY_MS = 86_400_000;

// A file that is refused outright has no item, so only its job knows of it.
const refusals = (jobs, name) =>
  jobs
    .filter(({ collection, created_at }) => collection === name && Date.now() - Date.parse(created_at) < DAY_MS)
    .flatMap(({ failed, error }) => [...failed.filter(({ id }) => id === null).map(({ message }) => message), ...(error ? [error] : [])]);

async function look(collection, jobs, view, signal) {
  const { name, failed } = collection;
  const get = async (status, limit) => (await call(route(name, "get"), { body: { status, limit, include_text: false }, signal })).items;
  const brief = (items) => items.map((item) => ({ name: nameOf(item), error: item.error, target: opening({ ...item, collection: name }) }));
  const folders = view.unwatched.has(name) ? [] : (await call(route(name, "folders"), { signal })).folders;
  if (!folders.length) view.unwatched.add(name);
  const next = isIndexing(collection) ? brief(await get("pending", NEXT_SHOWN)) : [];
  const failures = failed ? brief(await get("failed", view.failuresShown)) : [];
  return { collection, folders, next, failures, refused: [...new Set(refusals(jobs, name))].slice(0, FAILURES_SHOWN) };
}

function section({ collection, folders, next, failures, refused }, view) {
  const { name, count, failed, pending } = collection;
  const retry = button("Try them again", () => call(route(name, "retry"), { method: "POST" }).then(view.refresh, complain));
  const more = button(`Show more of the ${failed.toLocaleString()}`, () => {
    view.failuresShown = Math.min(5 * view.failuresShown, known.health.limits.results);
    view.refresh();
  }, "link");
  const failure = ({ name: own, error, target }) => element("li", {}, follow(element("a", {}, own), target), element("span", { className: "error" }, error.replace(`${own}: `, "")));
  return element(
    "section",
    { className: "card stack" },
    element("div", { className: "summary" }, element("h2", {}, follow(element("a", {}, name), { view: "library", collection: name, ...TOP_FOLDER })), element("small", {}, counted(count, "item"))),
    element("p", { className: "row" }, isBusy(collection) && !pending.paused && element("progress", { ariaLabel: `Indexing ${name}` }), workLeft(collection)),
    pending.paused && element("p", { className: "notice" }, `Paused: ${pending.paused} It goes on by itself once that is put right.`),
    next.length > 0 && element("p", { className: "hint" }, `Waiting: ${next.map((item) => item.name).join(", ")}`),
    folders.length > 0 && element("ul", { className: "entries", ariaLabel: `Watched folders of ${name}` }, folders.map((folder) => folderRow(name, folder, view.refresh))),
    failed > 0 && [
      element("div", { className: "summary" }, element("h3", {}, `${counted(failed, "file")} failed`), known.mayWrite && Object.assign(retry, { ariaLabel: `Try them again: ${name}` })),
      element("ul", { className: "entries" }, failures.map(failure)),
      failed > failures.length && failures.length < known.health.limits.results && more,
    ],
    refused.length > 0 && [element("h3", {}, "Not added, in the last day"), element("ul", { className: "entries" }, refused.map((message) => element("li", {}, message)))],
  );
}

export async function activityView(signal) {
  const sections = element("div", { className: "stack" });
  const view = { unwatched: new Set(), failuresShown: FAILURES_SHOWN, shown: null };
  async function update() {
    const { jobs } = await call("/jobs?ids=false", { signal });
    const reports = await Promise.all(known.collections.map((collection) => look(collection, jobs, view, signal)));
    const urgency = ({ collection, refused }) => Number(isBusy(collection) || collection.failed > 0 || refused.length > 0);
    if (view.shown === (view.shown = JSON.stringify(reports))) return;
    const content = reports.toSorted((one, other) => urgency(other) - urgency(one)).map((report) => section(report, view));
    refill(sections, content.length ? content : empty("Nothing has been added yet", "What is being indexed will show here."));
  }
  view.refresh = async () => {
    known.collections = (await call("/collections", { signal })).collections;
    await update();
  };
  await update();
  return { content: element("div", { className: "stack" }, sections, known.access.owner && folderForm()), onTick: update };
}
