// The owner makes, enables and revokes keys for some collections.

import { call } from "./api.js";
import { ask, button, complain, counted, element, empty } from "./dom.js";
import { go, known } from "./state.js";

const again = () => go({}, { afresh: true });

function row({ id, name, collections, write, created_at, suspended }) {
  async function revoke() {
    if (!(await ask(`Revoke “${name}”?`, element("p", {}, "Whatever uses it stops working at once, and so do the links that it was given."), "Revoke"))) return;
    await call(`/keys/${id}`, { method: "DELETE" });
    again();
  }
  const enable = () => call(`/keys/${id}/enable`, { method: "POST" }).then(again);
  const control = (verb, act, className) => Object.assign(button(verb, () => act().catch(complain), className), { ariaLabel: `${verb} ${name}` });
  const rights = collections.length ? `${write ? "Can search and change" : "Can search"} ${collections.join(", ")}.` : "Its collections have been deleted, so it opens none.";
  const state = suspended ? "Suspended, because the server was restored from a backup. Enable it only if it should still work. " : "";
  const about = element("div", {}, element("b", {}, name), element("p", { className: "hint" }, `${state}${rights} Made on ${created_at.slice(0, 10)}.`));
  return element("li", {}, about, suspended && control("Enable", enable, "link"), control("Revoke", revoke, "link danger"));
}

function maker() {
  const check = (label, properties) => element("label", { className: "check" }, element("input", { type: "checkbox", ...properties }), label);
  const name = element("input", { id: "key-name", required: true, maxLength: 200, placeholder: "Kitchen tablet" });
  const choices = known.collections.map((collection) => check(collection.name, { name: "collections", value: collection.name }));
  const error = element("p", { className: "error", role: "alert" });
  async function make(form) {
    const collections = form.getAll("collections");
    if (!collections.length) throw new Error("Tick at least one collection.");
    const { key } = await call("/keys", { body: { name: name.value.trim(), collections, write: form.has("write") } });
    await ask("Copy the key now", element("div", { className: "stack" }, element("p", {}, "It is shown only this once."), element("pre", { tabIndex: 0 }, key)));
    again();
  }
  const onsubmit = (event) => {
    event.preventDefault();
    make(new FormData(event.target)).catch(({ message }) => (error.textContent = message));
  };
  return element(
    "form",
    { className: "card stack", onsubmit },
    element("h2", {}, "New key"),
    element("div", { className: "field" }, element("label", { htmlFor: name.id }, "Who or what it is for"), name),
    element("fieldset", {}, element("legend", {}, "Collections"), choices.length ? choices : element("p", { className: "hint" }, "Make a collection in the Library first.")),
    check("It may add, change and delete too", { name: "write" }),
    error,
    element("button", { className: "primary" }, "Make the key"),
  );
}

export async function keysView(signal) {
  if (!known.access.owner) return { content: empty("Only the owner can see the keys", "That takes the server's main key.") };
  if (!known.access.locked) return { content: empty("This server has no main key", "Anyone who reaches it can do everything. Start it with --api-key, and you can then make keys here for single collections.") };
  const { keys } = await call("/keys", { signal });
  const list = keys.length > 0 && element("section", { className: "card stack" }, element("h2", {}, "Keys"), element("ul", { className: "entries" }, keys.map(row)));
  return { content: element("div", { className: "stack" }, list, maker()), status: counted(keys.length, "key") };
}
