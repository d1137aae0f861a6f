// Shows the models that the server is downloading, above every view.

import { call } from "./api.js";
import { byId, element } from "./dom.js";

const ROLES = { embedding: "the embedding model", speech: "the speech model", rerank: "the reranker" };
const IDLE_MS = 3000;
const BUSY_MS = 1000;

const megabytes = (bytes) => Math.round(bytes / 1e6).toLocaleString();

function notice({ model, role, bytes, total_bytes: total }) {
  const title = `Downloading ${ROLES[role]}`;
  const amount = total ? `${megabytes(bytes)} of ${megabytes(total)} MB` : `${megabytes(bytes)} MB so far`;
  const bar = element("progress", { ariaLabel: title, ...(total && { max: total, value: bytes }) });
  return element("p", { className: "notice download" }, `${title}, ${model}: ${amount}`, bar);
}

// It has a timer of its own, as a view may be waiting for the very request that started a download.
export async function followDownloads() {
  // While the model loads, /health answers 503 with the same report.
  const health = document.hidden ? null : await call("/health").catch((error) => error.content);
  const downloads = health?.downloads ?? [];
  byId("downloads").replaceChildren(...downloads.map(notice));
  setTimeout(followDownloads, downloads.length ? BUSY_MS : IDLE_MS);
}
