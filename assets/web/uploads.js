// The files and notes that were handed over. Each goes to the server at once, and from then on is a job's.

import { call, route } from "./api.js";
import { send } from "./sending.js";
import { known } from "./state.js";

const LANES = 2; // One sends while the server stores the other's.
const BATCH_FILES = 50;
const BATCH_BYTES = 16 << 20;
const POLL_MS = 600;
const REMEMBERED = "crossfind-uploads";
const MOST_REMEMBERED = 5000;

export const tasks = [];
export const changed = new EventTarget();

const waiting = [];
let lanes = 0;
let cancelling = new AbortController();
let isPolling = false;

export const isUnsent = ({ state }) => state === "waiting" || state === "sending";
export const isOpen = (task) => isUnsent(task) || task.state === "stored";

function report(some, changes) {
  for (const task of some) Object.assign(task, changes);
  if (changes.state === "stored" && !isPolling) poll();
  changed.dispatchEvent(new Event("change"));
}

function nextBatch() {
  let bytes = 0;
  const fits = (task, place) => task.file && task.destination === waiting[0].destination && place < BATCH_FILES && (bytes += task.file.size) <= BATCH_BYTES;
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

// Each has a `name`, and a `note` or a `file` with its `facts`.
export function enqueue(collection, some) {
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
  if (!own.length) return { state: "added" };
  const message = own.slice(0, 3).map(({ member, skipped }) => (member ? `${member}: ${skipped}` : skipped)).join(" ");
  return { state: "withheld", message: own[0].member ? `Added. ${message}` : message };
}

async function follow(job, own) {
  if (!job) return report(own, { state: "forgotten" }); // The server keeps only its last finished jobs.
  const isRunning = ["queued", "running"].includes(job.status);
  if (isRunning && own.some(({ isCancelling }) => isCancelling)) return follow(await call(`/jobs/${job.id}?ids=false`, { method: "DELETE" }), own);
  const kept = job.status === "cancelled" && (await namesKept(job));
  const secrets = job.status === "done" ? await secretsIn(job.collection, own) : [];
  for (const task of own) {
    const causes = job.failed.filter(({ index }) => index === task.index).map(({ message }) => message.replace(`${task.name.split("/").pop()}: `, ""));
    if (causes.length || job.error) report([task], { state: "failed", message: job.error ?? causes.slice(0, 3).join(" ") });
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
}

// A reload loses the files themselves, but not the jobs that have them.
export function setUpUploads() {
  addEventListener("beforeunload", (event) => tasks.some(isUnsent) && event.preventDefault());
  addEventListener("pagehide", () => {
    const own = tasks.slice(-MOST_REMEMBERED).map(({ name, collection, state, message, job, index, isCancelling }) => ({ name, collection, state, message, job, index, isCancelling }));
    sessionStorage.setItem(REMEMBERED, JSON.stringify(own));
  });
  for (const task of JSON.parse(sessionStorage.getItem(REMEMBERED) ?? "[]")) {
    tasks.push(task);
    report([task], isUnsent(task) ? { state: "failed", message: "The page was left before it was sent. Choose it again." } : { state: task.state });
  }
}
