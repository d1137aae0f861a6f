// Chips that narrow a search, from the values that its hits have.

import { button, element } from "./dom.js";

const SHOWN = 5;
const TYPES = [
  ["Photos", /^image/],
  ["Recordings", /^audio/],
  ["Videos", /^video/],
  ["PDFs", /pdf/],
  ["Tables", /sheet|excel|csv|tab-separated|jsonl/],
  ["Slides", /presentation|powerpoint/],
  ["Mail", /rfc822|outlook/],
  ["Books", /epub/],
  ["Documents", /./],
];
// A condition on `tags` holds for a file's own tags too.
const GROUPS = [
  { title: "Kind", field: "_file.type", label: (value) => TYPES.find(([, pattern]) => pattern.test([value].flat()[0]))?.[0] },
  { title: "Folder", field: "_file.folder", label: (value) => String(value).split("/").findLast(Boolean) ?? "/" },
  { title: "Year", field: "$year" },
  { title: "Place", field: "_file.place.city" },
  { title: "Tag", field: "tags", also: "_file.tags" },
];

export const FACETS = GROUPS.flatMap(({ field, also }) => [field, also].filter(Boolean));

export function chipLabel(field, value) {
  const group = GROUPS.find((each) => each.field === field);
  return group && `${group.title}: ${(group.label ?? String)(value)}`;
}

function choices({ field, also, label = String }, facets) {
  const values = [...facets[field], ...(facets[also] ?? [])];
  const alike = Map.groupBy(values, ({ value }) => (field === "_file.type" ? label(value) : String(value)));
  return [...alike.values()]
    .map((own) => ({
      name: label(own[0].value),
      title: String(own[0].value),
      count: own.reduce((sum, { count }) => sum + count, 0),
      condition: { [field]: field === "_file.type" ? { $in: own.map(({ value }) => value) } : { $eq: own[0].value } },
    }))
    .sort((one, other) => other.count - one.count);
}

// `items` is how many there are at least. A value that all of them have would narrow nothing.
export function facetChips(facets, items, taken, onChoice) {
  const isNew = ({ condition }) => !taken.some((each) => JSON.stringify(each) === JSON.stringify(condition));
  const groups = GROUPS.flatMap((group) => {
    const all = choices(group, facets).filter(isNew);
    if (!all.length || (all.length === 1 && all[0].count >= items)) return [];
    const chip = ({ name, title, count, condition }) =>
      Object.assign(button([name, " ", element("small", {}, count.toLocaleString())], () => onChoice(condition)), { title });
    const more = button(`${all.length - SHOWN} more`, () => {
      const rest = all.slice(SHOWN).map(chip);
      more.replaceWith(...rest);
      rest[0].focus();
    }, "link");
    return element("div", { role: "group", ariaLabel: group.title }, element("span", { ariaHidden: "true" }, group.title), all.slice(0, SHOWN).map(chip), all.length > SHOWN && more);
  });
  return groups.length > 0 && element("div", { className: "facets" }, groups);
}
