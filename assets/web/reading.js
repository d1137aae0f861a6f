// An open item's words: the hit's own first, or a transcript whose lines seek.

import { clock } from "./dates.js";
import { kindOf, placeOf } from "./hits.js";
import { countWords, densestMark, withWords } from "./marking.js";
import { Button, Link, html, useLayoutEffect, useRef } from "./ui.js";

const SOURCES = { ocr: "Recognised text", speech: "Transcript", user: "Corrected text" };
const SHORTEST_FULL_LINE = 40;

const unitOf = ({ span }) => span?.page ?? span?.slide;

// Whether the part has the words of a slide or a screen in a video.
export const isScreen = ({ span, text_source }) => text_source === "ocr" && span?.start_s !== undefined;

// Passages overlap, and a scan's words are stored twice.
function joined(texts) {
  return texts.reduce((all, text) => {
    if (all.includes(text)) return all;
    let at = all.indexOf(text.slice(0, 8), all.length - text.length);
    while (at >= 0 && !text.startsWith(all.slice(at))) at = all.indexOf(text.slice(0, 8), at + 1);
    return at < 0 ? `${all}\n\n${text}` : all.slice(0, at) + text;
  }, "").trim();
}

// All the parts of the hit's page, slide or picture; or its passage and the next two.
export function partsShown(item, chosen) {
  if (chosen.span?.picture) return item.parts.filter(({ span }) => span?.picture === chosen.span.picture);
  if (isScreen(chosen)) return item.parts.filter((part) => isScreen(part) && part.span.start_s === chosen.span.start_s);
  if (unitOf(chosen) !== undefined) return item.parts.filter((part) => unitOf(part) === unitOf(chosen));
  // A picture, and a PDF of one page, have no page numbers.
  return item.modality === "image" || item.media_type === "application/pdf" ? item.parts : item.parts.filter(({ part }) => part >= chosen.part && part <= chosen.part + 2);
}

export const textOf = (parts) => joined(parts.map(({ text }) => text).filter(Boolean));

// A page's lines end at its margin, wherever that falls in a sentence. Short lines, lists and tables keep their breaks.
function unwrapped(text) {
  const lines = text.split("\n");
  const isProse = (line) => line.trim() && !/^\s*([|#•*–-]|\d+[.)]\s)/.test(line);
  const full = Math.max(SHORTEST_FULL_LINE, 0.7 * lines.filter(isProse).reduce((most, { length }) => Math.max(most, Math.min(length, 100)), 0));
  const runsOn = (line, next) => line.length >= full && !line.endsWith("|") && isProse(next);
  return lines.map((line, place) => line + (runsOn(line, lines[place + 1] ?? "") ? " " : "\n")).join("").trimEnd();
}

// Links to the page, slide or passage before and after the one that is shown.
export function Steps({ item, chosen }) {
  const parts = partsShown(item, chosen);
  const [before, after] = [item.parts.findLast(({ part }) => part < parts[0]?.part), item.parts.find(({ part }) => part > parts.at(-1)?.part)];
  // The words of scans are repeated after the last page, and are no pages of their own.
  const isInOrder = (part, sign) => part && !((unitOf(part) - unitOf(chosen)) * sign < 0);
  // A page's first part has the whole page's picture. Its later parts may be figures.
  const first = (part) => (unitOf(part) === undefined ? part : item.parts.find((each) => unitOf(each) === unitOf(part)));
  const step = (part, sign, label) => (isInOrder(part, sign) ? html`<${Link} key=${label} to=${{ in: item.collection, item: item.id, part: first(part).part }}>${label}<//>` : html`<span />`);
  const hasSteps = isInOrder(before, -1) || isInOrder(after, 1);
  return hasSteps && html`<div class="steps">${step(before, -1, "Previous")}<span>${placeOf(chosen)}</span>${step(after, 1, "Next")}</div>`;
}

// With `isMain`, the marked words are brought into view.
export function Passage({ item, chosen, words, isMain }) {
  const [element, parts] = [useRef(), partsShown(item, chosen)];
  const source = parts.find((part) => part.text_source)?.text_source;
  const text = source === "ocr" || chosen.span?.page || item.media_type === "application/pdf" ? unwrapped(textOf(parts)) : textOf(parts);
  useLayoutEffect(() => void (isMain && element.current && densestMark(element.current)?.scrollIntoView({ block: "center" })), [words.join()]);
  return text && html`<section class="reading ${kindOf(item)}" ref=${element}>${!isMain && html`<h3>${SOURCES[source] ?? "Text"}</h3>`}<p>${withWords(text, words)}</p></section>`;
}

// A hit covers many seconds. This is the start of its line with the most marked words, or else of its first whole line.
export function startOfHit(segments, { start_s: from = 0, end_s: to = Infinity }, words) {
  const within = segments.filter(({ start_s, end_s }) => end_s > from && start_s < to);
  const counts = within.map(({ text }) => countWords(text, words));
  const most = counts.reduce((one, other) => Math.max(one, other), 0);
  return (most ? within[counts.indexOf(most)] : from && within.find(({ start_s }) => start_s >= from))?.start_s ?? from;
}

export function Transcript({ segments, seconds, words, onSeek }) {
  const list = useRef();
  // A browser may stop a little short of the second that it was sent to.
  const current = Math.max(0, segments.findLastIndex(({ start_s }) => start_s <= seconds + 0.05));
  useLayoutEffect(() => {
    const line = list.current.children[current];
    if (line && !list.current.matches(":hover, :focus-within")) list.current.scrollTop = line.offsetTop - 60;
  }, [current]);
  const line = ({ start_s, text }, place) =>
    html`<li><${Button} aria-current=${place === current ? "true" : null} onClick=${() => onSeek(start_s)}><time>${clock(start_s)}</time> <span>${withWords(text, words)}</span><//></li>`;
  return html`<section class="reading"><h3>Transcript</h3><ol class="transcript" ref=${list}>${segments.map(line)}</ol></section>`;
}
