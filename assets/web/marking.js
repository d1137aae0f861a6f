// Marks a query's words in a passage.

import { element } from "./dom.js";

const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Hangul}\\p{sc=Thai}";
const WORD = new RegExp(`[${UNSPACED}]|(?:(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}])+`, "gu");
const COMMON = new Set("a an and are as at be by do for from how i in is it my of on or s that the there to was what why with".split(" "));
const LEAD_IN = 60;

function stem(word) {
  const folded = word.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
  return COMMON.has(folded) ? null : folded.replace(/(?<=...)(ing|ed|es|e|s)$/, "");
}

// With `excerpt`, a long passage starts shortly before its first match.
export function marked(text, query, { excerpt = false } = {}) {
  const wanted = new Set((query.match(WORD) ?? []).map(stem).filter(Boolean));
  const matches = [...text.matchAll(WORD)].filter(([word]) => wanted.has(stem(word)));
  const first = excerpt && text.length > 300 ? (matches[0]?.index ?? 0) : 0;
  let place = first > 2 * LEAD_IN ? Math.min(first, text.indexOf(" ", first - LEAD_IN) + 1 || first) : 0;
  const pieces = place ? ["… "] : [];
  for (const { 0: word, index } of matches) {
    pieces.push(text.slice(place, index), element("mark", {}, word));
    place = index + word.length;
  }
  return [...pieces, text.slice(place)];
}
