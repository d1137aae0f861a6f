// What is shown is in the URL, so Back and sharing work.

const NAMES = [
  ...["view", "collection", "q", "with", "modality", "mode", "filter", "weak", "ignore", "like", "like_in", "like_part", "like_name"],
  ...["folder", "name", "order", "table", "in", "item", "part", "t"],
];

export const UNLIKE = { like: "", like_in: "", like_part: "", like_name: "" };
export const TOP_FOLDER = { folder: "", name: "", table: "" };

// What the server last said of itself.
export const known = { collections: [], health: null, mayWrite: false, access: {} };

export function state() {
  const given = new URLSearchParams(location.search);
  return Object.fromEntries(NAMES.map((name) => [name, given.get(name) ?? ""]));
}

export function address(changes) {
  const entries = Object.entries({ ...state(), in: "", item: "", part: "", t: "", ...changes });
  const query = new URLSearchParams(entries.filter(([, value]) => value !== "")).toString();
  return query ? `/?${query}` : "/";
}

export function go(changes, { afresh = false } = {}) {
  const next = address(changes);
  if (next !== location.pathname + location.search) history.pushState(null, "", next);
  dispatchEvent(new CustomEvent("went", { detail: { afresh } }));
}

// For a view that has followed the change by itself.
export function stay(changes) {
  history.replaceState(null, "", address(changes));
  dispatchEvent(new CustomEvent("stayed"));
}

// A real link, which also opens in a new tab.
export function follow(link, changes) {
  link.href = address(changes);
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  return link;
}

export const inScope = () => known.collections.filter(({ name }) => [name, ""].includes(state().collection));
