// Shows the view that the URL names, or the state that the server is in.

import { key, keyEvents } from "./api.js";
import { attach } from "./attachments.js";
import { SearchBox } from "./controls.js";
import { Detail } from "./detail.js";
import { Filters } from "./facets.js";
import { Unloaded, useLoad } from "./loading.js";
import { Banners, Toasts, attempt } from "./notices.js";
import { isBusy } from "./progress.js";
import { hasQuery } from "./request.js";
import { SearchView } from "./search-view.js";
import { SelectionBar } from "./selection.js";
import { look } from "./server.js";
import { KeyForm, LinkForm, codeInLink, noteSignedIn, signOut } from "./sign-in.js";
import { AFRESH, go, inScope, known, listId, page, redraw, state } from "./state.js";
import { TimelineView } from "./timeline-view.js";
import { Button, Empty, Icon, Link, Question, Waiting, html, useLayoutEffect, useState } from "./ui.js";
import { unsavedText } from "./unsaved.js";
import { isOpen, restoreUploads, tasks } from "./uploads.js";
import { render } from "./vendor/preact.js";

// These are fetched when they are first shown, so that the timeline comes sooner.
const LATER = ["library", "duplicates", "add", "activity", "keys", "dimensions", "map"];
const ASKING = ["", "dimensions", "map"];
const TABS = [
  { view: "", label: "Home", icon: "grid" },
  { view: "library", label: "Library", icon: "folder", also: "duplicates" },
  { view: "add", label: "Add", icon: "add", isShown: () => known.mayWrite },
  { view: "activity", label: "Activity", icon: "activity" },
  { view: "keys", label: "Devices", icon: "device", isShown: () => known.access.owner },
];

const viewName = () => (LATER.includes(state().view) ? state().view : "");

const moduleOf = (name) => import(`./${name}-view.js`).catch(() => Promise.reject(Object.assign(new Error("This view could not be fetched. Reload the page."), { status: -1 })));

function Badge() {
  const isTroubled = known.health.problems.length > 0 || known.collections.some(({ failed }) => failed);
  const label = isTroubled ? "Something needs a look" : known.health.indexing.paused ? "Paused" : "Indexing";
  return (isTroubled || known.collections.some(isBusy) || tasks.some(isOpen)) && html`<span id="badge" class=${isTroubled ? "troubled" : ""} role="img" aria-label=${label} title=${label} />`;
}

function Tabs() {
  const tab = ({ view, label, icon, also }) => html`<${Link} key=${view} to=${{ ...AFRESH, view }} aria-current=${[view, also].includes(viewName()) ? "page" : null}>
    <${Icon} name=${icon} /><span>${label}</span>${view === "activity" && html`<${Badge} />`}
  <//>`;
  return html`<nav aria-label="Views">${TABS.filter(({ isShown }) => isShown?.() ?? true).map(tab)}</nav>`;
}

function Footer() {
  const { model, device } = known.health;
  return html`<footer>
    <span id="machine">${[model && `${model} on ${device}`, !known.mayWrite && "read-only key"].filter(Boolean).join(" · ")}</span>
    <${Link} to=${{ view: "dimensions" }}>Dimensions<//><${Link} to=${{ view: "map" }}>Map<//><a href="/schema">API</a>
    ${key() && html`<${Button} class="link" onClick=${signOut}>Sign out<//>`}
  </footer>`;
}

function LaterView({ name }) {
  const load = useLoad(name, () => moduleOf(name));
  return load.value ? html`<${load.value.default} />` : html`<${Unloaded} load=${load} />`;
}

function View() {
  const [name, { collection }] = [viewName(), state()];
  if (collection && !inScope().length && !["add", "activity", "keys"].includes(name)) {
    return html`<${Empty} title="There is no collection “${collection}”" text="It may have been deleted."><${Link} class="button primary" to=${{ ...AFRESH, view: name }}>Go to all collections<//><//>`;
  }
  if (ASKING.includes(name) && !inScope().some(({ count }) => count)) {
    return html`<${Empty} title="Nothing has been added yet" text="Add photos, documents or recordings, or start the server with --demo to try some samples.">
      ${known.mayWrite && html`<${Link} class="button primary" to=${{ view: "add" }}>Add files<//>`}
    <//>`;
  }
  if (name) return [ASKING.includes(name) && html`<${Filters} />`, html`<${LaterView} name=${name} />`];
  return hasQuery() ? html`<${SearchView} key=${listId()} />` : html`<${TimelineView} key=${listId()} />`;
}

let rescued = "";

function App() {
  const [, setDrawn] = useState();
  page.draw = () => setDrawn({});
  useLayoutEffect(() => {
    document.title = state().q && !known.isRefused ? `${state().q} · crossfind` : "crossfind";
  });
  useLayoutEffect(() => void (known.access && noteSignedIn()), [known.access]);
  if (codeInLink()) return html`<${LinkForm} />`;
  if (known.isRefused) return html`<${KeyForm} rescued=${rescued} />`;
  if (!known.access) return html`<main class="gate"><${Banners} /><${Waiting} /></main>`;
  return html`
    <header class="side">
      <h1><img src="/static/icon.svg" alt="" />crossfind</h1>
      <${Tabs} />
    </header>
    <main>
      <${FromTheTop} key=${listId()} />
      <${SearchBox} view=${ASKING.includes(viewName()) ? viewName() : ""} />
      <${Banners} />
      <${SelectionBar} />
      <div id="view" tabindex="-1"><${View} /></div>
      ${state().in ? html`<${Detail} />` : html`<${Toasts} />`}
    </main>
    <${Footer} />
    <${Question} />`;
}

// It comes before the view, so that a list can then scroll to where it was left.
function FromTheTop() {
  useLayoutEffect(() => {
    scrollTo(0, 0);
    // The control that led here may have gone, and the keyboard would start again from the top of the page.
    if (document.activeElement === document.body && history.state.depth) document.getElementById("view")?.focus({ preventScroll: true });
  }, []);
  return null;
}

// One file on a search is a query. Anything else is offered for adding.
async function receive(event, transfer) {
  if (!transfer.files.length || !known.access || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  const files = [...transfer.files];
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (ASKING.includes(viewName()) && files.length === 1 && !entries[0]?.isDirectory) return attach(files[0]);
  const isOnAdd = viewName() === "add";
  await attempt(async () => (await moduleOf("add")).takeDropped(entries, files, isOnAdd));
  if (!isOnAdd) go({ ...AFRESH, view: "add" });
}

keyEvents.addEventListener("refused", () => {
  rescued ||= unsavedText();
  known.isRefused = true;
  redraw();
});
addEventListener("paste", (event) => receive(event, event.clipboardData));
addEventListener("drop", (event) => receive(event, event.dataTransfer));
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
for (const name of ["drop", "dragleave"]) addEventListener(name, () => document.body.classList.remove("dragging"));
render(html`<${App} />`, document.body);
if (!codeInLink()) {
  restoreUploads();
  await look();
}
// Browsers allow a service worker only on localhost or over HTTPS with a trusted certificate. The page works without one.
navigator.serviceWorker?.register("/static/worker.js", { scope: "/" }).catch(() => {});
