// Marks a query's words in a passage.

import { html } from "./ui.js";

const LEAD_IN = 30;
const SHOWN = 900;
const NEAR_PIXELS = 80;

function marked(characters, ranges, start, end) {
  const pieces = [];
  let place = start;
  for (const [from, to] of ranges.filter((range) => range[0] >= start && range[1] <= end)) {
    pieces.push(characters.slice(place, from).join(""), html`<mark>${characters.slice(from, to).join("")}</mark>`);
    place = to;
  }
  return [...pieces, characters.slice(place, end).join("")];
}

// By the server's ranges, which count code points. A long passage starts shortly before its first.
export function highlighted(text, ranges) {
  const characters = [...text];
  const first = characters.length > 120 ? (ranges[0]?.[0] ?? 0) : 0;
  const start = first > 2 * LEAD_IN ? Math.min(first, characters.indexOf(" ", first - LEAD_IN) + 1 || first) : 0;
  return [start ? "… " : "", ...marked(characters, ranges, start, start + SHOWN)];
}

export const wordsOf = (hit) => (hit?.highlights ?? []).map(([from, to]) => [...hit.text].slice(from, to).join(""));

// For the text around a hit, which has no ranges of its own.
export const withWords = (text, words) => splitAtWords(text, words).map((piece, place) => (place % 2 ? html`<mark>${piece}</mark>` : piece));

export const countWords = (text, words) => new Set(splitAtWords(text, words).filter((_, place) => place % 2).map((word) => word.toLowerCase())).size;

// Of the marks inside `parent`, the first of those that stand closest together.
export function densestMark(parent) {
  const marks = [...parent.querySelectorAll("mark")].map((mark) => ({ mark, top: mark.getBoundingClientRect().top })).sort((one, other) => one.top - other.top);
  const near = marks.map(({ top }) => marks.filter((other) => other.top >= top && other.top < top + NEAR_PIXELS).length);
  return marks[near.indexOf(Math.max(...near))]?.mark;
}

function splitAtWords(text, words) {
  if (!words.length) return [text];
  const escaped = [...new Set(words)].map((word) => word.replace(/[^\p{L}\p{N}\p{M}]/gu, "."));
  const spaced = "[\\p{sc=Latin}\\p{sc=Cyrillic}\\p{sc=Greek}\\p{N}]";
  const pattern = new RegExp(`(?<!${spaced})(${escaped.join("|")})(?!${spaced})`, "iu");
  return text.split(pattern);
}
