// The search page: follows the server's state, and runs searches.

import { call, onKey } from "./api.js";
import { byId, say } from "./dom.js";
import { drawHit } from "./hits.js";

const LIMIT = 24;
// Words score higher against passages than against pictures or speech, which would be crowded out.
const PER_MODALITY = 6;
const POLL_MS = 1500;
const SETTLED_POLL_MS = 10000;

const form = byId("search");
let ready = false;
let stock = null; // How many items the server holds.
let wanted = null; // The latest search, as a request body.
let outcome = null; // Its fate: "waiting" for the server, "running", "found" or "failed".
let searchedStock = null;
let running = null;
let timer;

const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const hitCount = () => byId("hits").childElementCount;

function showState() {
  if (outcome === "running") say("Searching…", "busy");
  else if (outcome === "failed") return;
  else if (stock === 0 && !hitCount()) say("Nothing is stored yet. Add items through the API, or start with --demo.");
  else if (outcome !== "found") say("Search your text, pictures and sound by what they are about.");
  else if (!hitCount()) say("No hits.");
  else if (stock > searchedStock) say(`${plural(hitCount(), "hit")}. More items have arrived: search again to include them.`);
  else say(plural(hitCount(), "hit"));
}

function showFailure(error) {
  if (error.status === 503) {
    say(`The model is loading. The first start also downloads it.${wanted ? " Your search will follow." : ""}`, "busy");
  } else {
    say(error.message, error.status === 401 ? "" : "error");
  }
}

async function search() {
  running?.abort();
  const { signal } = (running = new AbortController());
  outcome = "running";
  searchedStock = stock ?? Infinity;
  showState();
  try {
    const { results } = await call("/search", { body: wanted, signal });
    if (signal.aborted) return;
    byId("hits").replaceChildren(...results.map(drawHit));
    outcome = "found";
    showState();
  } catch (error) {
    if (signal.aborted) return;
    byId("hits").replaceChildren();
    outcome = [401, 503].includes(error.status) ? "waiting" : "failed";
    showFailure(error);
    if (error.status === 503) {
      ready = false;
      watchIn(POLL_MS);
    }
  }
}

function watchIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(watch, delay);
}

// Polls, because the model loads and the demo fills while the page is open.
async function watch() {
  const before = stock;
  try {
    if (!ready) await call("/health");
    ready = true;
    const { collections } = await call("/collections");
    stock = collections.reduce((sum, { count }) => sum + count, 0);
  } catch (error) {
    ready = false;
    showFailure(error);
    if (error.status !== 401) watchIn(POLL_MS);
    return;
  }
  byId("stock").textContent = plural(stock, "item");
  // Hits on show are never replaced unasked: one of them may be playing.
  if (outcome === "waiting" || (outcome === "found" && !hitCount() && stock !== before)) search();
  else showState();
  watchIn(stock && stock === before ? SETTLED_POLL_MS : POLL_MS);
}

function submit() {
  const query = byId("query").value.trim();
  const modality = form.elements.modality.value;
  if (query) {
    wanted = { query, limit: LIMIT, ...(modality ? { modality } : { per_modality: PER_MODALITY }) };
    search();
    return;
  }
  running?.abort();
  wanted = outcome = null;
  byId("hits").replaceChildren();
  watchIn(0);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  submit();
});
byId("kinds").addEventListener("change", submit);
onKey(() => {
  byId("query").focus();
  watchIn(0);
});
watch();
