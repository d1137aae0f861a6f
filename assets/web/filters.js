// Metadata filters, which the URL holds as a JSON list of conditions.

import { expanded } from "./conditions.js";
import { byId, element } from "./dom.js";
import { chipLabel } from "./facets.js";
import { go, state } from "./state.js";

const OPERATORS = { $eq: "is", $ne: "is not", $contains: "contains", $gte: "from", $lte: "up to", $gt: "over, or after", $lt: "under, or before" };
const fieldsSeen = new Set();

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

// What is malformed goes to the server as it is, to be refused with the reason.
export const conditions = () => (state().filter ? [parsed(state().filter)].flat() : []);

export const withConditions = (list) => ({ filter: list.length ? JSON.stringify(list) : "", weak: "" });

export const asFilter = () => (conditions().length ? { $and: conditions().map(expanded) } : null);

export function described(condition) {
  const [[field, test] = []] = Object.entries(condition ?? {});
  const [[operator, value] = []] = Object.entries(test ?? {});
  const chip = chipLabel(field, value);
  if (chip && ["$eq", "$in"].includes(operator)) return chip;
  return OPERATORS[operator] ? `${field} ${OPERATORS[operator]} ${value}` : JSON.stringify(condition);
}

// [dotted name, value] for each field.
export const flattened = (metadata, prefix = "") =>
  Object.entries(metadata).flatMap(([name, value]) =>
    value && typeof value === "object" && !Array.isArray(value) ? flattened(value, `${prefix}${name}.`) : [[prefix + name, value]],
  );

export function suggestFields(hits) {
  for (const hit of hits) for (const [name] of flattened(hit.metadata)) fieldsSeen.add(name);
  byId("fields").replaceChildren(...[...fieldsSeen].sort().slice(0, 200).map((value) => element("option", { value })));
}

export function setUpFilters(typed) {
  const form = byId("filter");
  byId("filter-operator").append(...Object.entries(OPERATORS).map(([value, label]) => element("option", { value }, label)));
  const show = (shown) => {
    form.hidden = !shown;
    byId("show-filter").ariaExpanded = String(shown);
    byId(shown ? "filter-field" : "show-filter").focus();
  };
  byId("show-filter").onclick = () => show(form.hidden);
  form.onsubmit = (event) => {
    event.preventDefault();
    const [field, operator, value] = ["field", "operator", "value"].map((name) => byId(`filter-${name}`).value.trim());
    go({ ...typed(), ...withConditions([...conditions(), { [field]: { [operator]: value } }]) });
    form.reset();
    show(false);
  };
}
