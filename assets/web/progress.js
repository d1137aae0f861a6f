// What a collection has left to do, in words.

import { counted } from "./ui.js";

const UNITS = [["day", 86_400], ["hour", 3600], ["minute", 60]];

export const isIndexing = ({ pending }) => pending.read + pending.embed > 0;

export const isBusy = (collection) => isIndexing(collection) || collection.pending.annotate > 0;

function duration(seconds) {
  const [unit, length] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["second", 1];
  return counted(Math.max(1, Math.round(seconds / length)), unit);
}

export function workLeft({ pending: { read, embed, annotate, eta_s, paused } }) {
  const work = [read && `${counted(read, "file")} to read`, embed && `${counted(embed, "part")} to index`, annotate && `${counted(annotate, "part")} to look through for words`];
  const time = !paused && (eta_s === null ? "time left not known yet" : `about ${duration(eta_s)} left`);
  return work.some(Boolean) ? [...work, time].filter(Boolean).join(", ") : "Up to date";
}
