// A hit or an item, shown as suits its kind.

import { element } from "./dom.js";
import { flattened } from "./filters.js";
import { marked } from "./marking.js";
import { follow, state } from "./state.js";

export const KINDS = { text: "Text", image: "Pictures", audio: "Sound", video: "Video" };

export const shortName = (id) => (/^[0-9a-f]{64}$/.test(id) ? id.slice(0, 8) : id.split("/").pop() || id);

export const nameOf = (hit) =>
  hit.title || String(hit.metadata._file?.name ?? "") || (/^[0-9a-f]{64}$/.test(hit.id) && hit.text?.slice(0, 40)) || shortName(hit.id) || "Untitled";

export const scoreOf = (hit) => hit.similarity?.toFixed(3) ?? (hit.score === undefined ? "" : state().mode === "hybrid" ? "By words" : `BM25 ${hit.score.toFixed(1)}`);

export const statusOf = ({ status, error }) =>
  ["pending", "failed"].includes(status) &&
  element("p", { className: status }, element("span", { className: "outcome" }, status === "failed" ? `Failed: ${error}` : "Pending: not yet searchable by meaning"));

function clock(seconds) {
  return new Date(seconds * 1000).toISOString().slice(11, 19).replace(/^0(0:0?)?/, "");
}

export function placeOf({ span, part }) {
  if (!span) return "";
  if ("sheet" in span) return `${span.sheet}, row ${span.row}`;
  const unit = ["Page", "Slide", "Chapter", "Cell", "Message"].find((name) => name.toLowerCase() in span);
  if (unit) return `${unit} ${span[unit.toLowerCase()]}`;
  return "start_s" in span ? `${clock(span.start_s)}–${clock(span.end_s)}` : `Passage ${part + 1}`;
}

export const opening = (hit) => ({ in: hit.collection, item: hit.id, part: hit.part ?? 0 });

export const moreLike = (hit) =>
  follow(element("a", {}, "More like this"), { view: "", collection: hit.collection, like: hit.id, q: "", with: "", limit: "" });

export function player(hit, kind = hit.modality) {
  if (!hit.media_url || !["audio", "video"].includes(kind)) return null;
  const src = `${hit.media_url}#t=${hit.span?.start_s ?? 0}`;
  const made = element(kind, { src, controls: true, preload: "metadata", playsInline: true, ariaLabel: `Play ${nameOf(hit)}` });
  if (kind === "video" && hit.thumbnail_url) made.poster = hit.thumbnail_url;
  return made;
}

function picture(hit) {
  if (!hit.thumbnail_url || ["audio", "video"].includes(hit.modality)) return null;
  const isPage = hit.span?.page || hit.media_type === "application/pdf" || hit.modality === "text";
  // The title is the same link, so the keyboard and screen readers can pass this one by.
  const link = element("a", { className: isPage ? "picture page" : "picture", tabIndex: -1, ariaHidden: "true" });
  link.append(element("img", { src: hit.thumbnail_url, alt: nameOf(hit), loading: "lazy" }));
  return follow(link, opening(hit));
}

function facts(hit) {
  const own = flattened(hit.metadata).filter(([name]) => !name.startsWith("_file.") || name === "_file.taken_at");
  const shown = own.slice(0, 4).map(([name, value]) => `${name.replace("_file.", "")}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
  return [placeOf(hit), ...shown].filter(Boolean).join(" · ");
}

export function card(hit) {
  return element(
    "li",
    { className: `hit ${hit.modality}` },
    picture(hit),
    hit.modality === "video" && player(hit),
    element(
      "div",
      { className: "words" },
      element("h3", {}, follow(element("a", { title: hit.id }, nameOf(hit)), opening(hit))),
      statusOf(hit),
      hit.modality === "audio" && player(hit),
      hit.text && element("p", { className: "passage" }, marked(hit.text.slice(0, 8000), state().q, { excerpt: true })),
      facts(hit) && element("p", { className: "facts" }, facts(hit)),
      element("div", { className: "foot" }, element("span", { className: "score", title: "Similarity" }, scoreOf(hit)), moreLike(hit)),
    ),
  );
}

export const cards = (hits, kind = "mixed") => element("ol", { className: `hits ${kind}` }, hits.map(card));
