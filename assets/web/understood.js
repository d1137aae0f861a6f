// Chips for what the server read from the query. Removing a chip switches off that kind of reading.

import { spanOfDays } from "./dates.js";
import { go, state } from "./state.js";
import { IconButton, Link, html } from "./ui.js";

const KINDS = {
  date: { label: "Date", plural: "dates" },
  kind: { label: "Kind", plural: "kinds of file" },
  place: { label: "Place", plural: "places" },
  person: { label: "Person", plural: "people" },
  order: { label: "Order", plural: "first and latest" },
  exclude: { label: "Without", plural: "exclusions" },
};

export const ignoredKinds = () => state().ignore.split(",").filter((kind) => Object.hasOwn(KINDS, kind));

const ignoring = (kinds) => ({ ignore: kinds.join(",") });

function described(value) {
  if (Array.isArray(value)) return value.map(described).join(" or ");
  return typeof value === "object" ? spanOfDays(value.from, value.to) : String(value);
}

function chip({ kind, text, value }) {
  const label = `${KINDS[kind].label}: ${described(value)}`;
  return html`<li class="removable" title="Read from “${text}”">
    <span>${label}</span><${IconButton} icon="close" label="Ignore ${label}" onClick=${() => go(ignoring([...ignoredKinds(), kind]))} />
  </li>`;
}

const restoreLink = (kind) => html`<li><${Link} to=${ignoring(ignoredKinds().filter((each) => each !== kind))}>Read ${KINDS[kind].plural} again<//></li>`;

// A reply in another mode than `auto` has no `understood`.
export function Understood({ understood }) {
  const chips = understood ? [...understood.filter(({ kind }) => !ignoredKinds().includes(kind)).map(chip), ...ignoredKinds().map(restoreLink)] : [];
  return chips.length > 0 && html`<ul class="chips" aria-label="Understood from the query">${chips}</ul>`;
}
