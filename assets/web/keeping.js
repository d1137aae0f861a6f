// Deleting and replacing files. A table is one file, whichever of its rows stands for it.

import { call, route } from "./api.js";
import { ask, button, counted, element } from "./dom.js";
import { about, fileName, nameOf } from "./hits.js";
import { go } from "./state.js";
import { enqueue } from "./uploads.js";

const TABLE_FACTS = ["name", "folder", "path", "archive", "member"];

export const isRow = (item) => about(item).row !== undefined;

export const isWatched = (item) => about(item).path !== undefined && about(item).modified_at !== undefined;

export const tableFilter = (item) => ({
  ...Object.fromEntries(TABLE_FACTS.map((name) => [`_file.${name}`, about(item)[name] ?? null])),
  "_file.row": { $exists: true },
});

// Resolves to whether they were deleted.
export async function deleteFiles(collection, items) {
  const [only] = items;
  const title = items.length > 1 ? counted(items.length, "file") : isRow(only) ? `the table “${fileName(only)}”, with all its rows` : `“${nameOf(only)}”`;
  const watched = items.some(isWatched) && element("p", {}, "A file in a watched folder stays on its disk, and comes back here if it changes.");
  const warning = element("div", {}, element("p", {}, `${items.length > 1 ? "They" : "It"} will be gone from ${collection}. This cannot be undone.`), watched);
  if (!(await ask(`Delete ${title}?`, warning, "Delete"))) return false;
  const ids = items.filter((item) => !isRow(item)).map(({ id }) => id);
  const selections = [...(ids.length ? [{ ids }] : []), ...items.filter(isRow).map((item) => ({ filter: tableFilter(item) }))];
  for (const body of selections) await call(route(collection, "delete"), { body });
  return true;
}

// The id that its file was added with. A table whose rows have ids of their own has none, and is told by its name.
function fileId(item) {
  const { row, sheet } = about(item);
  const ending = sheet === undefined ? `#${row}` : `#${sheet}!${row}`;
  return isRow(item) ? (item.id.endsWith(ending) ? item.id.slice(0, -ending.length) : null) : item.id;
}

// A watched file is replaced in its folder, and a member in its archive.
export function replacer(collection, item) {
  const { name, folder, path, archive } = about(item);
  if (!name || archive || isWatched(item)) return null;
  const accept = isRow(item) ? ".csv,.tsv,.jsonl,.ndjson,.xlsx,.xlsm,.xlsb,.xls,.ods" : "";
  const chooser = element("input", { type: "file", hidden: true, accept });
  chooser.onchange = () => {
    const [[file], id] = [chooser.files, fileId(item)];
    const own = id === null ? { filename: name } : { id, keep_metadata_from: id };
    enqueue(collection, [{ file, name: file.name, facts: { folder, path }, ...own }]);
    go({ view: "activity" });
  };
  return [button(isRow(item) ? "Replace the table" : "Replace", () => chooser.click(), "link"), chooser];
}
