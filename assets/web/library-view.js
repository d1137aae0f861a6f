// The collections.

import { forgetDestination } from "./add-view.js";
import { call, route } from "./api.js";
import { ask, button, complain, counted, element } from "./dom.js";
import { filesView } from "./files-view.js";
import { KINDS } from "./hits.js";
import { nameField } from "./naming.js";
import { isBusy, workLeft } from "./progress.js";
import { TOP_FOLDER, UNLIKE, follow, go, inScope, known, state } from "./state.js";

async function remove({ name, count }) {
  const warning = `Its ${counted(count, "item")} and the server's copies of their files will be gone. Watched folders are not touched. This cannot be undone.`;
  if (!(await ask(`Delete the collection “${name}”?`, element("p", {}, warning), "Delete"))) return;
  await call(route(name), { method: "DELETE" });
  forgetDestination(name);
  go({ collection: "", ...UNLIKE, ...TOP_FOLDER }, { afresh: true });
}

const remover = (collection) =>
  known.mayWrite && Object.assign(button("Delete collection", () => remove(collection).catch(complain), "link danger"), { ariaLabel: `Delete collection ${collection.name}` });

function collectionCard(collection) {
  const kinds = Object.entries(collection.modalities).map(([kind, count]) =>
    element("li", {}, element("i", { className: `dot ${kind}` }), `${KINDS[kind]} ${count.toLocaleString()}`),
  );
  return element(
    "li",
    { className: "card" },
    element("h2", {}, follow(element("a", {}, collection.name), { collection: collection.name, ...TOP_FOLDER })),
    element("ul", { className: "legend" }, kinds),
    isBusy(collection) && element("p", { className: "hint" }, workLeft(collection)),
    element("div", { className: "foot" }, element("span", {}, counted(collection.count, "item")), remover(collection)),
  );
}

function creator() {
  const [name, hint] = nameField("new-collection", { ariaLabel: "Name of the new collection", placeholder: "Name" });
  const onsubmit = (event) => {
    event.preventDefault();
    call(route(name.value), { method: "PUT" }).then(() => go({ collection: name.value, ...TOP_FOLDER }, { afresh: true }), complain);
  };
  const form = element("form", { className: "row", onsubmit }, name, element("button", {}, "Create"));
  return element("li", { className: "card zone" }, element("h2", {}, "New collection"), form, hint);
}

export async function libraryView(signal) {
  if (state().collection) return filesView(inScope()[0], remover(inScope()[0]), signal);
  const list = element("ul", { className: "shelves" }, known.collections.map(collectionCard), known.mayWrite && creator());
  return { content: list, status: counted(known.collections.length, "collection") };
}
