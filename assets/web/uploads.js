// The files that were handed over. Each goes to the server at once, and from then on is a job's.

import { call, route } from "./api.js";
import { PIECE_BYTES, send } from "./sending.js";
import { look } from "./server.js";
import { known, redraw } from "./state.js";

const LANES = 2; // One sends while the server stores the other's.
const BATCH_FILES = 50;
const POLL_MS = 600;
const REMEMBERED = "crossfind-uploads";
const REMEMBERED_FIELDS = ["name", "collection", "state", "message", "job", "index", "isCancelling", "id", "added", "failed"];
const MOST_REMEMBERED = 5000; // Of the files that were added. All the others are remembered.
const REDRAW_MS = 150;
const UNSETTLED = ["failed", "unsent", "unknown", "cancelled"];

export const tasks = [];

const waiting = [];
let lanes = 0;
let cancelling = new AbortController();
let isPolling = false;
let drawing = null;

export const isUnsent = ({ state }) => state === "waiting" || state === "sending";
export const isOpen = (task) => isUnsent(task) || task.state === "stored";

function report(some, changes) {
  for (const task of some) Object.assign(task, changes);
  if (changes.state === "stored" && !isPolling) poll();
  drawing ??= setTimeout(() => {
    drawing = null;
    redraw();
  }, REDRAW_MS);
}

function nextBatch() {
  let bytes = 0;
  const fits = (task, place) => task.destination === waiting[0].destination && place < BATCH_FILES && (bytes += task.file.size) <= PIECE_BYTES;
  const end = waiting.findIndex((task, place) => !fits(task, place));
  return waiting.splice(0, Math.max(1, end < 0 ? waiting.length : end));
}

function pump() {
  while (lanes < LANES && waiting.length) {
    lanes++;
    send(nextBatch(), cancelling.signal, report).finally(() => {
      lanes--;
      pump();
    });
  }
}

function queue(collection, some) {
  const destination = { name: collection, exists: known.collections.some(({ name }) => name === collection) };
  for (const task of some) {
    if (task.file?.size > known.health.limits.file_bytes) report([task], { state: "failed", message: "It is over the server's limit (--max-file-bytes)." });
    else waiting.push(Object.assign(task, { destination, state: "waiting", message: "", canRetry: false, isCancelling: false }));
  }
  report([], {});
  pump();
}

// Each has a `name`, and a `file` with its `facts`. A file that is chosen again takes the place of its earlier failure.
export function enqueue(collection, some) {
  const names = new Set(some.map(({ name }) => name));
  const others = tasks.splice(0).filter((task) => !(task.collection === collection && names.has(task.name) && UNSETTLED.includes(task.state)));
  for (const task of others) tasks.push(task);
  for (const task of some) tasks.push(Object.assign(task, { collection }));
  queue(collection, some);
}

export function retry() {
  for (const [collection, own] of Map.groupBy(tasks.filter(({ canRetry }) => canRetry), (task) => task.collection)) queue(collection, own);
}

export function cancel() {
  report(waiting.splice(0), { state: "cancelled" });
  cancelling.abort();
  cancelling = new AbortController();
  report(tasks.filter(({ state }) => state === "stored"), { isCancelling: true, message: "Cancelling" });
}

export function clear() {
  tasks.length = 0;
  report([], {});
}

// A cancelled job keeps the files that were finished.
async function namesKept({ id, collection }) {
  const { ids } = await call(`/jobs/${id}`);
  const names = new Set();
  for (let start = 0; start < ids.length; start += 1000) {
    const body = { ids: ids.slice(start, start + 1000), include_text: false };
    const { items } = await call(route(collection, "get"), { body }).catch((error) => (error.status === 404 ? { items: [] } : Promise.reject(error)));
    for (const { metadata } of items) names.add(metadata._file?.archive ?? metadata._file?.name);
  }
  return names;
}

// The `_file` of each item that is a secret, and so has only its name stored.
async function secretsIn(collection, own) {
  const names = own.map(({ name }) => name.split("/").pop().normalize());
  const filter = { "_file.withheld": { $exists: true }, $or: [{ "_file.name": { $in: names } }, { "_file.archive": { $in: names } }] };
  const { items } = await call(route(collection, "get"), { body: { filter, include_text: false, limit: known.health.limits.results } }).catch((error) => (error.status === 404 ? { items: [] } : Promise.reject(error)));
  return items.map(({ metadata }) => metadata._file);
}

function outcome(task, secrets) {
  const own = secrets.filter(({ folder, archive, name }) => [folder, archive ?? name].filter(Boolean).join("/").normalize() === task.name.normalize());
  if (!own.length) return { state: task.id ? "replaced" : "added" };
  const message = own.slice(0, 3).map(({ member, skipped }) => (member ? `${member}: ${skipped}` : skipped)).join(" ");
  return { state: "withheld", message: own[0].member ? `Added. ${message}` : message };
}

// How many of an archive's members, or of a message and its attachments, were added although others failed.
async function membersAdded(collection, failures) {
  const get = (body) => call(route(collection, "get"), { body: { ...body, limit: 1, include_text: false } }).catch((error) => (error.status === 404 ? { items: [], total: 0 } : Promise.reject(error)));
  const [failed] = failures[0]?.id ? (await get({ ids: [failures[0].id] })).items : [];
  return failed?.metadata._file?.archive ? (await get({ files: [failed.file], status: "ready" })).total : 0;
}

async function follow(job, own) {
  if (!job) return report(own, { state: "forgotten" }); // The server keeps only its last finished jobs.
  const isRunning = ["queued", "running"].includes(job.status);
  if (isRunning && own.some(({ isCancelling }) => isCancelling)) return follow(await call(`/jobs/${job.id}?ids=false`, { method: "DELETE" }), own);
  const kept = job.status === "cancelled" && (await namesKept(job));
  const secrets = job.status === "done" ? await secretsIn(job.collection, own) : [];
  for (const task of own) {
    const failures = job.failed.filter(({ index }) => index === task.index);
    const causes = failures.slice(0, 3).map(({ message }) => message.replace(`${task.name.split("/").pop()}: `, "")).join(" ");
    const added = !isRunning && (await membersAdded(job.collection, failures));
    if (added) report([task], { state: "partly", added, failed: failures.length, message: `${added.toLocaleString()} of its files added, ${failures.length.toLocaleString()} failed. ${causes}` });
    else if (job.error || (causes && !isRunning)) report([task], { state: "failed", message: job.error ?? causes });
    else if (isRunning) report([task], { share: job.done / job.total, message: job.paused ? `Paused: ${job.paused}` : "" });
    else report([task], !kept || kept.has(task.name.split("/").pop()) ? outcome(task, secrets) : { state: "cancelled" });
  }
}

async function poll() {
  isPolling = true;
  const stored = () => tasks.filter(({ state }) => state === "stored");
  while (stored().length) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    const byJob = Map.groupBy(stored(), ({ job }) => job);
    try {
      const jobs = new Map((await call("/jobs?ids=false")).jobs.map((job) => [job.id, job]));
      for (const [id, own] of byJob) await follow(jobs.get(id), own);
    } catch (error) {
      for (const task of stored()) report([task], { message: `${task.isCancelling ? "Not cancelled yet. " : ""}${error.message}` });
    }
  }
  isPolling = false;
  look();
}

function remember() {
  const added = new Set(tasks.filter(({ state }) => state === "added").slice(0, -MOST_REMEMBERED));
  const rows = tasks.filter((task) => !added.has(task)).map((task) => REMEMBERED_FIELDS.map((name) => task[name] ?? 0));
  try {
    sessionStorage.setItem(REMEMBERED, JSON.stringify(rows));
  } catch {
    // The browser's storage is too small for so many names, so only their number is kept.
    const name = `${tasks.filter(isUnsent).length.toLocaleString()} files, too many to name`;
    sessionStorage.setItem(REMEMBERED, JSON.stringify(tasks.some(isUnsent) ? [[name, "", "waiting"]] : []));
  }
}

// A reload loses the files themselves, but not the jobs that have them. A file that was on its way may have arrived.
export function restoreUploads() {
  addEventListener("beforeunload", (event) => tasks.some(isUnsent) && event.preventDefault());
  addEventListener("pagehide", remember);
  for (const row of JSON.parse(sessionStorage.getItem(REMEMBERED) ?? "[]").filter(Array.isArray)) {
    const task = Object.fromEntries(REMEMBERED_FIELDS.map((name, place) => [name, row[place]]));
    tasks.push(task);
    report([task], { state: { waiting: "unsent", sending: "unknown" }[task.state] ?? task.state });
  }
}
