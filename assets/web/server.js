// Keeps up with what the server says of itself. Files arrive, and are indexed, while the page is open.

import { call } from "./api.js";
import { known, redraw } from "./state.js";

const IDLE_MS = 2000;
const DOWNLOADING_MS = 1000;

let timer;
let latest = 0;

export async function look() {
  clearTimeout(timer);
  const own = ++latest;
  // While the model loads, /health answers 503 with the same report.
  const health = call("/health").catch((error) => (error.content?.status ? error.content : Promise.reject(error)));
  const replies = await Promise.allSettled([health, known.access ?? call("/access"), call("/collections")]);
  if (own !== latest) return;
  const [report, access, listed] = replies.map(({ value }) => value);
  known.isAway = !(report && access && listed);
  if (!known.isAway) Object.assign(known, { health: report, access, mayWrite: access.write, collections: listed.collections, looks: known.looks + 1 });
  redraw();
  if (!document.hidden && !known.isRefused) timer = setTimeout(look, report?.downloads?.length ? DOWNLOADING_MS : IDLE_MS);
}

// Has every view load again, after a change that was made on this page.
export async function edited() {
  await look();
  known.edits++;
  redraw();
}

document.addEventListener("visibilitychange", () => document.hidden || known.isRefused || look());
