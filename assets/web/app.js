// Shows the view that the URL names, or the state that the server is in.

import { activityView } from "./activity-view.js";
import { addFiles, addView, filesUnder, setUpAdding } from "./add-view.js";
import { call, forgetKey, key, onKey } from "./api.js";
import { attach } from "./attachments.js";
import { setUpControls, showControls } from "./controls.js";
import { showCurl } from "./curl.js";
import { showDetail } from "./detail.js";
import { dimensionsView } from "./dimensions-view.js";
import { byId, element, empty, say } from "./dom.js";
import { followDownloads } from "./downloads.js";
import { keysView } from "./keys-view.js";
import { libraryView } from "./library-view.js";
import { mapView } from "./map-view.js";
import { isBusy } from "./progress.js";
import { hasQuery } from "./request.js";
import { searchView } from "./search-view.js";
import { TOP_FOLDER, UNLIKE, address, follow, inScope, known, state } from "./state.js";
import { setUpUploadList, showUploads } from "./upload-list.js";
import { clear, setUpUploads } from "./uploads.js";

const ASKING = { search: searchView, dimensions: dimensionsView, map: mapView };
const VIEWS = { ...ASKING, library: libraryView, add: addView, activity: activityView, keys: keysView };
const RETRY_MS = 2000;
const GONE = "The server cannot be reached. Is crossfind running? This page will carry on when it is back.";
const LOADING = "The model is loading. A first start downloads it, which takes a few minutes. This page will carry on when it is ready.";

const shown = { address: null, hits: [], onTick: null };
let rendering = new AbortController();
let retry;

const viewName = () => (Object.hasOwn(VIEWS, state().view) ? state().view : "search");

function notify(message) {
  byId("server").hidden = !message;
  if (byId("server").textContent !== message) byId("server").textContent = message;
}

async function lookAtServer(signal) {
  const health = call("/health", { signal }).catch((error) => (error.content?.status ? error.content : Promise.reject(error)));
  const replies = await Promise.all([health, call("/access", { signal }), call("/collections", { signal })]);
  Object.assign(known, { health: replies[0], access: replies[1], mayWrite: replies[1].write, collections: replies[2].collections });
  const { status, model, device, fault } = known.health;
  notify({ ok: "", loading: LOADING }[status] ?? `The device is failing: ${fault}`);
  byId("machine").textContent = [model && `${model} on ${device}`, !known.mayWrite && "read-only key"].filter(Boolean).join(" · ");
  byId("lock").hidden = !key();
  document.querySelector("[data-view=keys]").hidden = !known.access.owner;
  showBadge();
}

function showBadge() {
  const isTroubled = known.collections.some(({ failed, pending }) => failed || pending.paused);
  const badge = Object.assign(byId("badge"), { hidden: !isTroubled && !known.collections.some(isBusy), className: isTroubled ? "troubled" : "" });
  badge.title = isTroubled ? "Something needs a look" : "Indexing";
}

function nothingAdded() {
  const adding = known.mayWrite && follow(element("a", { className: "button primary" }, "Add files"), { view: "add" });
  return { content: empty("Nothing has been added yet", "Add photos, documents or recordings, or start the server with --demo to try some samples.", adding), onTick: () => inScope().some(({ count }) => count) && render() };
}

function collectionGone() {
  const onward = follow(element("a", { className: "button primary" }, "Go to all collections"), { collection: "", ...UNLIKE, ...TOP_FOLDER });
  return { content: empty(`There is no collection “${state().collection}”`, "It may have been deleted.", onward) };
}

async function produce(name, signal) {
  if ((name in ASKING || name === "library") && state().collection && !inScope().length) return collectionGone();
  if (!(name in ASKING)) return VIEWS[name](signal);
  if (known.health.status === "loading") return { content: [] };
  if (!inScope().some(({ count }) => count)) return nothingAdded();
  if (hasQuery()) say("Searching…", "busy");
  return VIEWS[name](signal);
}

function present({ content, request, status = "", hits = [], onTick = null }) {
  const hadFocus = byId("view").contains(document.activeElement);
  byId("view").replaceChildren(...[content].flat().filter(Boolean));
  if (hadFocus) byId("view").focus({ preventScroll: true });
  Object.assign(shown, { hits, onTick });
  say(status);
  byId("curl").hidden = !request;
  byId("curl").onclick = () => showCurl(request);
}

async function render() {
  clearTimeout(retry);
  rendering.abort();
  rendering = new AbortController();
  const [{ signal }, name] = [rendering, viewName()];
  const again = () => (retry = setTimeout(render, RETRY_MS));
  const isElsewhere = shown.address !== address({});
  Object.assign(shown, { address: address({}), onTick: null });
  byId("view").ariaBusy = "true";
  try {
    await lookAtServer(signal);
    byId("unlocked").hidden = false;
    byId("asking").hidden = !(name in ASKING);
    byId("adding").hidden = name !== "add" || !known.mayWrite;
    showUploads(["add", "activity"].includes(name));
    showControls();
    const result = await produce(name, signal);
    if (signal.aborted) return;
    present(result);
    if (isElsewhere) scrollTo(0, 0);
    if (known.health.status === "loading") again();
    else keepUp(signal);
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === undefined) throw error;
    present({ content: [] });
    if (error.status === 401) byId("unlocked").hidden = true;
    else if (error.status) say(error.message, "error");
    else notify(GONE);
    if ([0, 429, 503].includes(error.status)) again();
  }
  byId("view").ariaBusy = "false";
}

// Files arrive, and are indexed, while the page is open.
function keepUp(signal) {
  retry = setTimeout(async () => {
    try {
      if (!document.hidden) {
        const { collections } = await call("/collections", { signal });
        known.collections = collections;
        if (byId("server").textContent === GONE) notify("");
        showBadge();
        if (!state().in) await shown.onTick?.();
      }
    } catch (error) {
      if (error.status === undefined) throw error;
      if (error.status === 401) return render();
      if (!error.status && !signal.aborted) notify(GONE);
    }
    if (!signal.aborted) keepUp(signal);
  }, RETRY_MS);
}

// Opening or closing a hit leaves the view under it as it is.
async function navigate(event) {
  const { q } = state();
  document.title = q ? `${q} · crossfind` : "crossfind";
  for (const link of document.querySelectorAll("[data-view]")) {
    follow(link, { view: link.dataset.view.replace("search", ""), ...TOP_FOLDER }).ariaCurrent = link.dataset.view === viewName() ? "page" : null;
  }
  if (!state().in) showDetail([]);
  if (event?.detail?.afresh || shown.address !== address({})) {
    if (shown.address !== address({})) byId("query").value = q;
    await render();
  }
  if (state().in && !byId("unlocked").hidden) showDetail(shown.hits);
}

async function receive(event, transfer) {
  if (!transfer.files.length) return;
  event.preventDefault();
  const files = [...transfer.files];
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (viewName() in ASKING && files.length === 1 && !entries[0]?.isDirectory) return attach(files[0]);
  if (byId("adding").hidden) return say("A query is one file, dropped on Search. To store files, drop them on Add.", "error");
  try {
    addFiles(entries.length ? (await Promise.all(entries.map(filesUnder))).flat() : files.map((file) => [file, file.name]));
  } catch (error) {
    say(`Nothing was added, as a file could not be read: ${error.message}`, "error");
  }
}

setUpControls();
setUpAdding();
setUpUploadList();
setUpUploads();
followDownloads();
onKey(() => navigate({ detail: { afresh: true } }));
byId("lock").onclick = () => {
  forgetKey();
  clear();
  location.reload();
};
addEventListener("went", navigate);
addEventListener("stayed", () => (shown.address = address({})));
addEventListener("popstate", navigate);
addEventListener("paste", (event) => receive(event, event.clipboardData));
addEventListener("drop", (event) => receive(event, event.dataTransfer));
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
for (const name of ["drop", "dragleave"]) addEventListener(name, () => document.body.classList.remove("dragging"));
await navigate();
if (!hasQuery() && matchMedia("(pointer: fine)").matches) byId("query").focus();
