// The files that the view shows, in order. The viewer steps through them, and Shift selects a stretch of them.

import { identity } from "./hits.js";
import { redraw } from "./state.js";
import { useLayoutEffect } from "./ui.js";

// A sequence has `length`, `indexOf(hit)`, `at(index)` for a file that is at hand, and `slice(from, to)`, which may fetch.
const listSequence = (hits) => ({
  length: hits.length,
  indexOf: (hit) => hits.findIndex((each) => identity(each) === identity(hit)),
  at: (index) => hits[index],
  slice: async (from, to) => hits.slice(from, to),
});

export const shown = { sequence: listSequence([]) };

// `stamp` changes whenever the files do, so that an open viewer hears of the change.
export function useSequence(sequence, stamp) {
  useLayoutEffect(() => {
    shown.sequence = sequence;
    return () => (shown.sequence = listSequence([]));
  });
  useLayoutEffect(redraw, [stamp]);
}

export const useHits = (hits) => useSequence(listSequence(hits), hits.map(identity).join());
