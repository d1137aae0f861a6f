// Turns chosen files and folders into the API's selections: each a `collection` with `ids`, `files` or a `filter`.

import { call, route } from "./api.js";
import { inFolder } from "./conditions.js";
import { known } from "./state.js";

// A folder, in the shape of a hit, so that it can be selected beside files.
export const folderEntry = (collection, path) => ({ collection, path, id: `${path}/`, title: path.split("/").pop(), metadata: {}, isFolder: true, selection: { filter: inFolder(path) } });

export function chunks(list, size) {
  return Array.from({ length: Math.ceil(list.length / size) }, (_, place) => list.slice(place * size, (place + 1) * size));
}

export function requestsFor(files) {
  const isSingle = ({ selection }) => !selection || selection.ids;
  const byIds = [...Map.groupBy(files.filter(isSingle), ({ collection }) => collection)].flatMap(([collection, own]) =>
    chunks(own.map(({ id }) => id), known.health.limits.items).map((ids) => ({ collection, ids })),
  );
  return [...byIds, ...files.filter((file) => !isSingle(file)).map(({ collection, selection }) => ({ collection, ...selection }))];
}

// Adds the sidecars, RAW files and Live Photos' videos of the chosen files. The page does not show those by themselves.
export async function withCompanions(requests) {
  const all = [...requests];
  for (const { collection, ids } of requests.filter((each) => each.ids)) {
    const body = { filter: { "_file.companion_of": { $in: ids } }, include_text: false, limit: Math.min(known.health.limits.results, known.health.limits.items) };
    do {
      const reply = await call(route(collection, "get"), { body });
      if (reply.items.length) all.push({ collection, ids: reply.items.map(({ id }) => id) });
      body.cursor = reply.next_cursor;
    } while (body.cursor);
  }
  return all;
}
