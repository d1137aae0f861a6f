// Deleting and replacing files. A table is one file, whichever of its rows stands for it.

import { call, route } from "./api.js";
import { ask, button, counted, element } from "./dom.js";
import { about, fileName, nameOf } from "./hits.js";
import { go } from "./state.js";
import { enqueue } from "./uploads.js";

export const isRow = (item) => about(item).row !== undefined && Boolean(item.file);

export const isWatched = (item) => about(item).path !== undefined && about(item).modified_at !== undefined;

// All the rows of a row's table, which may be one of several members of an archive.
export const tableSelection = (item) => ({ files: [item.file], filter: about(item).member ? { "_file.member": about(item).member } : null });

// Resolves to whether they were deleted.
export async function deleteFiles(collection, items) {
  const [only] = items;
  const title = items.length > 1 ? counted(items.length, "file") : isRow(only) ? `the table “${fileName(only)}”, with all its rows` : `“${nameOf(only)}”`;
  const watched = items.some(isWatched) && element("p", {}, "A file in a watched folder stays on its disk, and comes back here if it changes.");
  const warning = element("div", {}, element("p", {}, `${items.length > 1 ? "They" : "It"} will be gone from ${collection}. This cannot be undone.`), watched);
  if (!(await ask(`Delete ${title}?`, warning, "Delete"))) return false;
  const ids = items.filter((item) => !isRow(item)).map(({ id }) => id);
  const selections = [...(ids.length ? [{ ids }] : []), ...items.filter(isRow).map(tableSelection)];
  for (const body of selections) await call(route(collection, "delete"), { body });
  return true;
}

// A watched file is replaced in its folder, and a member in its archive.
export function replacer(collection, item) {
  const { name, folder, path, archive } = about(item);
  if (!name || archive || isWatched(item)) return null;
  const chooser = element("input", { type: "file", hidden: true });
  chooser.onchange = () => {
    const [[file], id] = [chooser.files, item.file ?? item.id];
    enqueue(collection, [{ file, name: file.name, facts: { folder, path }, id, keep_metadata_from: id }]);
    go({ view: "activity" });
  };
  return [button(isRow(item) ? "Replace the table" : "Replace", () => chooser.click(), "link"), chooser];
}
