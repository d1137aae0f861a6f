// Marks a query's words in a passage.

import { element } from "./dom.js";

const LEAD_IN = 60;
const SHOWN = 900;

function marked(characters, ranges, start, end) {
  const pieces = [];
  let place = start;
  for (const [from, to] of ranges.filter((range) => range[0] >= start && range[1] <= end)) {
    pieces.push(characters.slice(place, from).join(""), element("mark", {}, characters.slice(from, to).join("")));
    place = to;
  }
  return [...pieces, characters.slice(place, end).join("")];
}

// By the server's ranges, which count code points. A long passage starts shortly before its first.
export function highlighted(text, ranges) {
  const characters = [...text];
  const first = characters.length > 200 ? (ranges[0]?.[0] ?? 0) : 0;
  const start = first > 2 * LEAD_IN ? Math.min(first, characters.indexOf(" ", first - LEAD_IN) + 1 || first) : 0;
  return [start ? "… " : "", ...marked(characters, ranges, start, start + SHOWN)];
}

export const wordsOf = (hit) => (hit?.highlights ?? []).map(([from, to]) => [...hit.text].slice(from, to).join(""));

// For the text around a hit, which has no ranges of its own.
export function withWords(text, words) {
  if (!words.length) return [text];
  const escaped = [...new Set(words)].map((word) => word.replace(/[^\p{L}\p{N}\p{M}]/gu, "."));
  const spaced = "[\\p{sc=Latin}\\p{sc=Cyrillic}\\p{sc=Greek}\\p{N}]";
  const pattern = new RegExp(`(?<!${spaced})(${escaped.join("|")})(?!${spaced})`, "iu");
  return text.split(pattern).map((piece, place) => (place % 2 ? element("mark", {}, piece) : piece));
}
