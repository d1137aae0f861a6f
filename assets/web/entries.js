// A file in a list: as a square tile, or as a row with its words.

import { amountIn } from "./amounts.js";
import { clock } from "./dates.js";
import { isDeleted } from "./deleting.js";
import { flattened } from "./filters.js";
import { KINDS, about, dateOf, hasOwnName, identity, isRow, isVisual, kindOf, nameOf, opening, placeOf, tagsOf } from "./hits.js";
import { highlighted } from "./marking.js";
import { Tick, isSelected, isSelecting, toggle } from "./selection.js";
import { state } from "./state.js";
import { Icon, Link, counted, html, useState } from "./ui.js";

const MAY_HAVE_AMOUNTS = ["document", "scan", "mail", "note"];
const HOLD_MS = 450;

let holding = null;
let wasHeld = false;

// The handlers of a file's link. Holding a finger on the link selects the file, and so does a click while files are being selected.
function selecting(hit) {
  const release = () => clearTimeout(holding);
  function hold() {
    wasHeld = true;
    toggle(hit, false);
  }
  function onPointerDown({ pointerType }) {
    release();
    wasHeld = false;
    if (pointerType === "touch") holding = setTimeout(hold, HOLD_MS);
  }
  function onClick(event) {
    if (!wasHeld && !isSelecting()) return;
    event.preventDefault();
    if (!wasHeld) toggle(hit, event.shiftKey);
    wasHeld = false;
  }
  return { onPointerDown, onPointerUp: release, onPointerCancel: release, onClick, onContextMenu: (event) => (wasHeld || event.pointerType === "touch") && event.preventDefault() };
}

// `children` stand in for a picture that there is not, or that cannot be had.
export function Picture({ hit, size = "tile", children }) {
  const [broken, setBroken] = useState(null);
  const src = hit.thumbnail_url && `${hit.thumbnail_url}&size=${size}`;
  return src && broken !== src ? html`<img key=${src} src=${src} alt="" decoding="async" draggable=${false} onError=${() => setBroken(src)} />` : children;
}

const likesOf = (hit) => (hit.similar?.length ?? 0) + (hit.copies?.length ?? 0);

// The first words of a text, without Markdown's front matter and marks.
const glimpse = (text) => text.replace(/^---\n[^]*?\n---\n/, "").replace(/^[#>*\s-]+(\[.\])?|\[\[|\]\]|\*\*|\|[-: |]*/gm, " ").slice(0, 140);

export function Tile({ hit, style }) {
  const [kind, name, seconds] = [kindOf(hit), nameOf(hit), hit.span?.start_s || about(hit).duration_s];
  const label = [name, dateOf(hit), likesOf(hit) && `and ${likesOf(hit)} like it`, hit.weak && "weak match"].filter(Boolean).join(", ");
  const classes = ["tile", kind, isVisual(hit) || "paper", isSelected(hit) && "selected", isDeleted(hit) && "deleted"];
  return html`<li class=${classes.filter((each) => typeof each === "string").join(" ")} style=${style} inert=${isDeleted(hit)}>
    <${Link} class="opens" to=${opening(hit)} aria-label=${label} title=${name} ...${selecting(hit)}>
      <${Picture} hit=${hit}><span class="stand-in"><${Icon} name=${KINDS[kind].icon} /><small>${isVisual(hit) ? name : hit.rows ? counted(hit.rows, "row") : hit.text && glimpse(hit.text)}</small></span><//>
      ${!isVisual(hit) && html`<span class="caption"><span>${name}</span></span>`}
      <span class="marks">
        ${kind === "video" && html`<span><${Icon} name="play" />${seconds > 0 && clock(seconds)}</span>`}
        ${likesOf(hit) > 0 && html`<span><${Icon} name="stack" />${likesOf(hit) + 1}</span>`}
      </span>
    <//>
    <${Tick} hit=${hit} />
  </li>`;
}

export function Status({ hit: { status, error, similarity } }) {
  const isUnready = ["pending", "failed"].includes(status) || (similarity === null && state().mode !== "keyword");
  return isUnready && html`<p class="outcome ${status}">${status === "failed" ? `Failed: ${error}` : "Not yet searchable by meaning"}</p>`;
}

function facts(hit) {
  const { place, folder, sender, archive, name } = about(hit);
  // A row's text has its columns already.
  const own = flattened(hit.metadata).filter(([field]) => !field.startsWith("_file") && field !== "tags" && !hit.text?.includes(`${field}: `));
  const fields = own.slice(0, 3).map(([field, value]) => `${field}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
  const where = [!state().view && folder && String(folder).split("/").pop(), archive, hit.title && !sender && hasOwnName(hit) && name].filter(Boolean).join(" / ");
  const within = hit.rows ? `Table, ${counted(hit.rows, "row")}` : placeOf(hit) || (isRow(hit) && `Row ${about(hit).row}`);
  return [within, hit.heading?.at(-1) !== hit.title && hit.heading?.at(-1), place?.city, sender && String(sender).replace(/(?<=\S)\s*<.*>$/, ""), where, ...fields].filter(Boolean).join(" · ");
}

// The marks of Markdown and of tables are blanked and not removed, so that the server's ranges still fit.
const readable = (hit) => (kindOf(hit) === "code" ? hit.text : hit.text.replace(/^#+ |^\|?(?: ?:?-{3,}:? ?\|?)+$|\*\*|^\||\|$/gm, (marks) => " ".repeat(marks.length)).replaceAll("|", "·"));

function Row({ hit, isBrief = false }) {
  const kind = kindOf(hit);
  const amount = !isBrief && hit.text && MAY_HAVE_AMOUNTS.includes(kind) && amountIn(hit.text);
  const labels = [hit.weak && "Weak match", ...tagsOf(hit).slice(0, 4), likesOf(hit) && counted(likesOf(hit), "similar file")].filter(Boolean);
  return html`<li class="hit ${kind} ${isSelected(hit) ? "selected" : ""}">
    <span class="thumb"><${Picture} hit=${hit}><${Icon} name=${KINDS[kind].icon} /><//></span>
    <div class="words">
      <h3><${Link} class="opens" to=${opening(hit)} ...${selecting(hit)}>${nameOf(hit)}<//></h3>
      <p class="facts">${dateOf(hit) && html`<time>${dateOf(hit)}</time> `}${amount && html`<b class="amount">${amount}</b> `}<span>${facts(hit)}</span></p>
      <${Status} hit=${hit} />
      ${hit.text && !(isBrief && about(hit).name && !isRow(hit)) && html`<p class="passage">${highlighted(readable(hit), hit.highlights ?? [])}</p>`}
      ${labels.length > 0 && html`<p class="labels">${labels.map((label) => html`<span>${label}</span>`)}</p>`}
    </div>
    <${Tick} hit=${hit} />
  </li>`;
}

export const Rows = ({ hits, label, isBrief }) =>
  html`<ol class="hits ${isBrief ? "brief" : ""}" aria-label=${label}>${hits.map((hit) => html`<${Row} key=${identity(hit)} hit=${hit} isBrief=${isBrief} />`)}</ol>`;

export const Grid = ({ hits, label }) => html`<ol class="grid" aria-label=${label}>${hits.map((hit) => html`<${Tile} key=${identity(hit)} hit=${hit} />`)}</ol>`;
