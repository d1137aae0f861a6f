// What is shown is in the URL, so Back and sharing work.

const NAMES = [
  ...["view", "collection", "q", "with", "modality", "mode", "filter", "ignore", "like", "like_in", "like_part", "like_name"],
  ...["folder", "name", "order", "table", "in", "item", "part", "t"],
];
const PLACES = "crossfind-places";
const PLACES_KEPT = 50;

export const UNLIKE = { like: "", like_in: "", like_part: "", like_name: "" };
export const TOP_FOLDER = { folder: "", name: "", table: "" };
export const AFRESH = Object.fromEntries(NAMES.map((name) => [name, ""]));

// What the server last said of itself. `edits` counts the changes that were made on this page.
export const known = { collections: [], health: null, mayWrite: false, access: null, isAway: false, isRefused: false, edits: 0, looks: 0 };

// The app sets `draw`, and `mayLeave`, which asks before unsaved text is lost.
export const page = { draw: () => {}, hasUnsaved: () => false, mayLeave: async () => true };

export const redraw = () => page.draw();

// `list` names the view under any open file. Opening and closing a file leaves that view as it is.
const newList = () => Math.random().toString(36).slice(2);
if (!history.state?.list) history.replaceState({ depth: 0, list: newList() }, "");
history.scrollRestoration = "manual";

const arrived = () => ({ ...history.state, search: location.search });
let here = arrived();

export function state() {
  const given = new URLSearchParams(here.search);
  return Object.fromEntries(NAMES.map((name) => [name, given.get(name) ?? ""]));
}

export const listId = () => here.list;

const places = new Map(JSON.parse(sessionStorage.getItem(PLACES) ?? "[]"));
addEventListener("pagehide", () => sessionStorage.setItem(PLACES, JSON.stringify([...places].slice(-PLACES_KEPT))));

// How far this list was scrolled and unfolded. Back and a reload return there.
export const place = () => places.get(here.list) ?? places.set(here.list, {}).get(here.list);

export function address(changes) {
  const entries = Object.entries({ ...state(), in: "", item: "", part: "", t: "", ...changes });
  const query = new URLSearchParams(entries.filter(([, value]) => value !== "")).toString();
  return query ? `/?${query}` : "/";
}

// With `replace`, Back skips the change. Stepping from one open file to another always does so.
export async function go(changes, { replace = false } = {}) {
  if (page.hasUnsaved() && !(await page.mayLeave())) return;
  const [next, isOpen] = [address(changes), Boolean(state().in)];
  const list = changes.in ? here.list : newList();
  if (replace || (isOpen && changes.in) || next === `/${here.search}`) history.replaceState({ ...history.state, list }, "", next);
  else history.pushState({ depth: here.depth + 1, list, isOverList: Boolean(changes.in) }, "", next);
  here = arrived();
  redraw();
}

// Going back, where that leads to the list, keeps the closed file out of the history.
export async function closeFile() {
  if (!state().in || here.isLeaving || (page.hasUnsaved() && !(await page.mayLeave()))) return;
  if (here.isOverList) {
    here.isLeaving = true;
    return history.back();
  }
  history.replaceState(history.state, "", address({}));
  here = arrived();
  redraw();
}

addEventListener("popstate", async () => {
  if (!history.state?.list) return location.reload(); // A link with another fragment, such as a sign-in link.
  const steps = history.state.depth - here.depth;
  if (steps && page.hasUnsaved()) {
    history.go(-steps); // The browser has moved already, so the move is undone until the user agrees.
    if (await page.mayLeave()) history.go(steps);
    return;
  }
  here = arrived();
  redraw();
});

export const inScope = () => known.collections.filter(({ name }) => [name, ""].includes(state().collection));

// For the `collections` of a request.
export const scope = () => (state().collection ? { collections: [state().collection] } : {});

// Changes whenever files arrive, leave or become ready.
export const filesStamp = () => JSON.stringify([known.edits, inScope().map(({ name, count, parts, failed, pending }) => [name, count, parts, failed, pending.read, pending.embed, pending.annotate])]);
