// What the page says of a hit or a stored item: its name, kind, date and place.

import { clock, shownDate } from "./dates.js";
import { AFRESH, state } from "./state.js";

export const MODALITIES = { text: "Text", image: "Pictures", audio: "Sound", video: "Video" };
export const KINDS = {
  photo: { plural: "Photos", icon: "picture", isVisual: true },
  screenshot: { plural: "Screenshots", icon: "picture", isVisual: true },
  video: { plural: "Videos", icon: "play", isVisual: true },
  scan: { plural: "Scans", icon: "document" },
  recording: { plural: "Recordings", icon: "sound" },
  document: { plural: "Documents", icon: "document" },
  table: { plural: "Tables", icon: "table" },
  slides: { plural: "Slides", icon: "stack" },
  mail: { plural: "Mail", icon: "mail" },
  chat: { plural: "Chats", icon: "chat" },
  event: { plural: "Events", icon: "calendar" },
  contact: { plural: "Contacts", icon: "person" },
  note: { plural: "Notes", icon: "edit" },
  code: { plural: "Code", icon: "code" },
  other: { plural: "Other files", icon: "document" },
};
const KIND_OF_MODALITY = { text: "note", image: "photo", audio: "recording", video: "video" };
const UNNAMED = { text: "Note", image: "Picture", audio: "Recording", video: "Video" };
const HASH = /^[0-9a-f]{64}$/;

export const identity = ({ collection, id }) => `${collection}/${id}`;

export const shortName = (id) => (HASH.test(id) ? "this item" : id.split("/").pop() || id);

export const about = ({ metadata }) => (metadata._file?.constructor === Object ? metadata._file : {});

// A hit in a recording's words has the modality "text", so the media's type comes first.
export function kindOf(hit) {
  const own = about(hit).kind;
  return Object.hasOwn(KINDS, own) ? own : (KIND_OF_MODALITY[hit.media_type?.split("/")[0]] ?? KIND_OF_MODALITY[hit.modality]);
}

export const isVisual = (hit) => Boolean(KINDS[kindOf(hit)].isVisual && hit.thumbnail_url);

// The server names each event, contact and conversation inside a file by a hash, which says nothing to a person.
export const MADE_UP_NAME = /\b[0-9a-f]{12}(\.(?:ics|vcf|txt))$/;

export const hasOwnName = (hit) => Boolean(about(hit).name) && !(about(hit).archive && MADE_UP_NAME.test(about(hit).name));

export function fileName(hit) {
  const { name, archive } = about(hit);
  if (name && !hasOwnName(hit)) return hit.title ? hit.title + MADE_UP_NAME.exec(name)[1] : String(archive);
  return String(name ?? "") || (HASH.test(hit.id) ? "" : shortName(hit.id));
}

export const nameOf = (hit) => hit.title || fileName(hit) || hit.text?.trim().split("\n")[0].slice(0, 40) || UNNAMED[hit.modality];

export const pathOf = (hit) => [about(hit).folder, about(hit).archive, about(hit).member ?? (fileName(hit) || nameOf(hit))].filter(Boolean).join("/");

export const dateOf = (hit, options) => shownDate(String(about(hit).date ?? about(hit).taken_at ?? ""), options);

const strings = (values) => [values].flat().filter((each) => typeof each === "string");

export const ownTags = (hit) => strings(hit.metadata.tags);

export const tagsOf = (hit) => [...new Set([...ownTags(hit), ...strings(about(hit).tags)])];

export const peopleOf = (hit) => strings(about(hit).people);

export const isRow = (hit) => about(hit).row !== undefined;

export const isWatched = (hit) => about(hit).path !== undefined && about(hit).modified_at !== undefined;

export function placeOf({ span }) {
  if (!span) return "";
  if ("sheet" in span) return `${span.sheet}, row ${span.row}`;
  const unit = ["Page", "Slide", "Chapter", "Cell", "Message", "Picture"].find((name) => name.toLowerCase() in span);
  if (unit) return `${unit} ${span[unit.toLowerCase()]}`;
  if (span.start_line > 1) return `Line ${span.start_line}`;
  return "start_s" in span ? `${clock(span.start_s)}–${clock(span.end_s)}` : "";
}

export function sizeOf(bytes) {
  const [unit, size] = [["GB", 1e9], ["MB", 1e6]].find(([, least]) => bytes >= least) ?? ["kB", 1e3];
  return `${Math.max(0.1, bytes / size).toLocaleString(undefined, { maximumFractionDigits: bytes < 10 * size ? 1 : 0 })}\u00a0${unit}`;
}

// A stored item, in the shape of a hit.
export const asHit = (collection, item) => ({ ...item, collection, media_type: item.media[0]?.type });

// A file from the timeline or a folder. A table stands for its rows that match `filter`, so its first row's words are left out.
export function listed({ collection, item, rows, selection }, filter) {
  const hit = { ...asHit(collection, item), selection, rows };
  const own = { ...selection, filter: filter && selection.filter ? { $and: [selection.filter, filter] } : (filter ?? selection.filter) };
  return rows === null ? hit : { ...hit, selection: own, title: null, text: null, metadata: { _file: about(item), tags: ownTags(item) } };
}

export const isInside = (hit, folders) => folders.some(({ collection, path }) => collection === hit.collection && `${hit.path ?? about(hit).folder}/`.startsWith(`${path}/`) && hit.path !== path);

export const rowsOf = (collection, selection) => ({ ...AFRESH, view: "library", collection, table: JSON.stringify(selection) });

// A hit's span may be wider than its part's, so its second goes along.
export const opening = (hit) => (hit.rows ? rowsOf(hit.collection, hit.selection) : { in: hit.collection, item: hit.id, part: hit.part ?? 0, t: hit.span?.start_s ?? "" });

export function moreLike(hit) {
  const like_name = [nameOf(hit), placeOf(hit).toLowerCase()].filter(Boolean).join(", ");
  const collection = state().collection === hit.collection && !state().view ? hit.collection : "";
  return { ...AFRESH, like: hit.id, like_in: hit.collection, like_part: hit.span ? hit.part : "", like_name, collection };
}
