// The collections, and the items of one.

import { call, route } from "./api.js";
import { ask, button, counted, element, empty, say } from "./dom.js";
import { KINDS, card, cards } from "./hits.js";
import { PAGE } from "./request.js";
import { follow, go, inScope, known, state } from "./state.js";

export const NAME_RULE = {
  pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,62}",
  title: "Up to 63 letters, digits, dots, dashes and underscores, starting with a letter or digit",
};

const complain = (error) => say(error.message, "error");

async function remove({ name, count }) {
  const warning = `Its ${counted(count, "item")} and the server's copies of their files will be gone. This cannot be undone.`;
  if (!(await ask(`Delete the collection “${name}”?`, element("p", {}, warning), "Delete"))) return;
  await call(route(name), { method: "DELETE" });
  go({ collection: "", like: "" }, { afresh: true });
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
    element("h2", {}, follow(element("a", {}, collection.name), { collection: collection.name })),
    element("ul", { className: "legend" }, kinds),
    element("div", { className: "foot" }, element("span", {}, `${counted(collection.count, "item")}, ${counted(collection.parts, "part")}`), remover(collection)),
  );
}

function creator() {
  const name = element("input", { ...NAME_RULE, required: true, ariaLabel: "Name of the new collection", placeholder: "Name", autocapitalize: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    call(route(name.value), { method: "PUT" }).then(() => go({ collection: name.value }, { afresh: true }), complain);
  };
  const form = element("form", { className: "row", onsubmit }, name, element("button", {}, "Create"));
  return element("li", { className: "card zone" }, element("h2", {}, "New collection"), form);
}

async function items(name, signal) {
  const list = cards([]);
  const more = button("Show more", () => load().catch(complain), "more");
  let cursor = null;
  async function load() {
    const page = await call(route(name, "get"), { body: { limit: PAGE, cursor, parts: [0, 0], include_text: false }, signal });
    list.append(...page.items.map((item) => card({ ...item, ...item.parts[0], span: null, collection: name })));
    cursor = page.next_cursor;
    more.hidden = !cursor;
  }
  await load();
  const adding = known.mayWrite && follow(element("a", { className: "button primary" }, "Add files"), { view: "add" });
  const back = follow(element("a", {}, "Library"), { collection: "" });
  return [
    element("div", { className: "summary heading" }, element("h2", {}, back, ` / ${name}`), inScope().map(remover)),
    list.children.length ? list : empty("This collection is empty", "What you add will show here.", adding),
    more,
  ];
}

export async function libraryView(signal) {
  if (state().collection) return { content: await items(state().collection, signal), status: counted(inScope()[0]?.count ?? 0, "item") };
  const list = element("ul", { className: "shelves" }, known.collections.map(collectionCard), known.mayWrite && creator());
  return { content: list, status: counted(known.collections.length, "collection") };
}
