// Chips for what the server read from the query. Removing a chip switches off that kind of reading.

import { closer, element } from "./dom.js";
import { follow, go, state } from "./state.js";

const KINDS = {
  date: { label: "Date", plural: "dates" },
  kind: { label: "Kind", plural: "kinds of file" },
  place: { label: "Place", plural: "places" },
  person: { label: "Person", plural: "people" },
  order: { label: "Order", plural: "first and latest" },
  exclude: { label: "Without", plural: "exclusions" },
};

export const ignoredKinds = () => state().ignore.split(",").filter((kind) => Object.hasOwn(KINDS, kind));

const ignoring = (kinds) => ({ ignore: kinds.join(","), weak: "" });

// ISO 8601 writes a day of any year as --12-25. 2000 is a leap year, so it has every such day.
const dayOf = (day) =>
  day?.startsWith("--") ? new Date(`2000${day.slice(1)}T12:00`).toLocaleDateString(undefined, { day: "numeric", month: "long" }) : day;

function described(value) {
  if (Array.isArray(value)) return value.map(described).join(" or ");
  if (typeof value !== "object") return String(value);
  const [from, to] = [value.from, value.to].map(dayOf);
  if (from && to) return from === to ? from : `${from} to ${to}`;
  return from ? `from ${from}` : `until ${to}`;
}

function chip({ kind, text, value }) {
  const label = `${KINDS[kind].label}: ${described(value)}`;
  const remove = closer(`Ignore ${label}`, () => go(ignoring([...ignoredKinds(), kind])));
  return element("li", { className: "removable", title: `Read from “${text}”` }, element("span", {}, label), remove);
}

function restoreLink(kind) {
  const others = ignoredKinds().filter((each) => each !== kind);
  return element("li", {}, follow(element("a", {}, `Read ${KINDS[kind].plural} again`), ignoring(others)));
}

// A reply in another mode than `auto` has no `understood`.
export function understoodChips({ understood }) {
  if (!understood) return null;
  const chips = [...understood.filter(({ kind }) => !ignoredKinds().includes(kind)).map(chip), ...ignoredKinds().map(restoreLink)];
  return chips.length > 0 && element("ul", { className: "chips understood", ariaLabel: "Understood from the query" }, chips);
}
