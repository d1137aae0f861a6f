// A hit or an item, shown as suits its kind.

import { counted, element } from "./dom.js";
import { flattened } from "./filters.js";
import { highlighted } from "./marking.js";
import { clock, playButton, playable } from "./players.js";
import { TOP_FOLDER, follow, state } from "./state.js";

export const KINDS = { text: "Text", image: "Pictures", audio: "Sound", video: "Video" };
const UNNAMED = { text: "Note", image: "Picture", audio: "Recording", video: "Video" };
const HASH = /^[0-9a-f]{64}$/;

export const shortName = (id) => (HASH.test(id) ? "this item" : id.split("/").pop() || id);

export const about = ({ metadata }) => (metadata._file?.constructor === Object ? metadata._file : {});

export const fileName = (hit) => String(about(hit).name ?? "") || (HASH.test(hit.id) ? "" : shortName(hit.id));

export const nameOf = (hit) => hit.title || fileName(hit) || hit.text?.trim().split("\n")[0].slice(0, 40) || UNNAMED[hit.modality];

export const statusOf = ({ status, error, similarity }) =>
  (["pending", "failed"].includes(status) || (similarity === null && state().mode !== "keyword")) &&
  element("p", { className: status }, element("span", { className: "outcome" }, status === "failed" ? `Failed: ${error}` : "Not yet searchable by meaning"));

export function placeOf({ span }) {
  if (!span) return "";
  if ("sheet" in span) return `${span.sheet}, row ${span.row}`;
  const unit = ["Page", "Slide", "Chapter", "Cell", "Message", "Picture"].find((name) => name.toLowerCase() in span);
  if (unit) return `${unit} ${span[unit.toLowerCase()]}`;
  if (span.start_line > 1) return `Line ${span.start_line}`;
  return "start_s" in span ? `${clock(span.start_s)}–${clock(span.end_s)}` : "";
}

// A hit's span may be wider than its part's, so its second goes along.
export const opening = (hit) => ({ in: hit.collection, item: hit.id, part: hit.part ?? 0, t: hit.span?.start_s ?? "" });

export function moreLike(hit) {
  const like_name = [nameOf(hit), placeOf(hit).toLowerCase()].filter(Boolean).join(", ");
  const like = { like: hit.id, like_in: hit.collection, like_part: hit.span ? hit.part : "", like_name };
  const collection = state().collection === hit.collection ? hit.collection : "";
  const link = element("a", { ariaLabel: `More like this: ${like_name}` }, "More like this");
  return follow(link, { view: "", ...like, collection, q: "", with: "", weak: "", ignore: "", ...TOP_FOLDER });
}

function picture(hit, target) {
  if (!hit.thumbnail_url) return null;
  const isPage = hit.span?.page || hit.media_type === "application/pdf";
  // The title is the same link, so the keyboard and screen readers can pass this one by.
  const link = element("a", { className: isPage ? "picture page" : "picture", tabIndex: -1, ariaHidden: "true" });
  link.append(element("img", { src: hit.thumbnail_url, alt: "", loading: "lazy", onerror: () => link.remove() }));
  return follow(link, target);
}

export const tagsOf = (hit) => [hit.metadata.tags, about(hit).tags].flat().filter((tag) => typeof tag === "string");

function facts(hit) {
  const { taken_at, date, place, folder, sender, archive } = about(hit);
  const day = String(date ?? taken_at ?? "").slice(0, 10);
  const own = flattened(hit.metadata).filter(([name]) => !name.startsWith("_file") && name !== "tags");
  const shown = own.slice(0, 3).map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
  const where = [folder && String(folder).split("/").slice(-2).join("/"), archive, hit.title && about(hit).name].filter(Boolean).join("/");
  return [placeOf(hit), hit.heading?.at(-1) !== hit.title && hit.heading?.at(-1), day, place?.city, sender, where, ...shown].filter(Boolean).join(" · ");
}

// `more` has other things than a hit's to show: `target`, `lead` and `foot`.
export function card(hit, { target = opening(hit), lead, foot = moreLike(hit) } = {}) {
  const copies = hit.copies && `Also ${hit.copies.length === 1 ? "in 1 copy" : `in ${hit.copies.length} copies`}`;
  const labels = [hit.weak && "Weak match", ...tagsOf(hit).slice(0, 4), copies, hit.similar && counted(hit.similar.length, "similar file")].filter(Boolean);
  return element(
    "li",
    { className: `hit ${hit.modality}${hit.weak ? " weak" : ""}` },
    lead,
    picture(hit, target),
    element(
      "div",
      { className: "words" },
      element("h3", {}, follow(element("a", {}, nameOf(hit)), target)),
      facts(hit) && element("p", { className: "facts" }, facts(hit)),
      statusOf(hit),
      hit.text && element("p", { className: "passage" }, highlighted(hit.text, hit.highlights ?? [])),
      playable(hit) && playButton(hit, nameOf(hit)),
      element("div", { className: "foot" }, element("span", { className: "labels" }, labels.map((label) => element("span", {}, label))), foot),
    ),
  );
}
