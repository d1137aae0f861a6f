// Shows how the uploads fare.

import { Button, html, useState } from "./ui.js";
import { cancel, clear, isOpen, isUnsent, retry, tasks } from "./uploads.js";

const SHOWN = 100; // Besides those that the user must do something about, which are all shown.
const MOST_AT_FIRST = 2000;
// In the order of the list. Each has its word in the count, and in a row.
const STATES = {
  failed: ["failed", "Failed"],
  partly: ["", ""],
  unsent: ["not sent", "The page was left before it was sent. Choose it again."],
  unknown: ["unknown", "It may have arrived. Choose it again to be sure: a file is never stored twice."],
  withheld: ["with secrets withheld", "It is a secret, and is found by its name only"],
  forgotten: ["sent", "It reached the server, which no longer says how it went. Look for it in the Library."],
  sending: ["to send", "Sending"],
  stored: ["being indexed", "On the server, being indexed"],
  waiting: ["to send", "Waiting to be sent"],
  duplicate: ["there already", "It is there already"],
  replaced: ["replaced", "Replaced"],
  added: ["added", "Added"],
  cancelled: ["cancelled", "Cancelled"],
};
const NEEDING_A_LOOK = ["failed", "partly", "unsent", "unknown", "withheld"];

function row(task) {
  const hasOwnWords = isOpen(task) || ["failed", "partly", "withheld"].includes(task.state);
  return html`<li class=${task.state}>
    <span>${task.name}</span>
    ${["sending", "stored"].includes(task.state) && html`<progress key=${Boolean(task.share)} aria-label=${task.name} ...${task.share && { value: task.share }} />`}
    <span class="outcome">${(hasOwnWords && task.message) || STATES[task.state][1]}</span>
  </li>`;
}

// An archive that was added only in part counts by its files.
function summary(byState) {
  const counts = new Map();
  for (const [state, [word]] of Object.entries(STATES)) {
    const ofArchives = ["added", "failed"].includes(state) ? (byState.get("partly") ?? []).reduce((sum, task) => sum + task[state], 0) : 0;
    if (word) counts.set(word, (counts.get(word) ?? 0) + (byState.get(state)?.length ?? 0) + ofArchives);
  }
  return [...counts].filter(([, count]) => count).map(([word, count]) => `${count.toLocaleString()} ${word}`).join(", ");
}

function advice(byState) {
  if (tasks.some(isUnsent)) return "Keep this page open until all are sent.";
  if (byState.has("unsent") || byState.has("unknown")) return "Some files did not reach the server. Choose the same files or folder again, and only the missing ones will be added.";
  return tasks.some(isOpen) ? "All have reached the server. You can leave this page." : "";
}

export function UploadList() {
  const [isWhole, setWhole] = useState(false);
  if (!tasks.length) return null;
  const byState = Map.groupBy(tasks, ({ state }) => state);
  const ordered = Object.keys(STATES).flatMap((state) => byState.get(state) ?? []);
  const shown = isWhole ? ordered : ordered.slice(0, Math.min(MOST_AT_FIRST, SHOWN + tasks.filter(({ state }) => NEEDING_A_LOOK.includes(state)).length));
  return html`<section id="uploads" class="card stack" aria-labelledby="upload-count">
    <div class="summary">
      <h2 id="upload-count" aria-live="polite">${summary(byState)}</h2>
      ${tasks.some(({ canRetry }) => canRetry) && html`<${Button} onClick=${retry}>Try again<//>`}
      ${tasks.some(isOpen) ? html`<${Button} onClick=${cancel}>Cancel<//>` : html`<${Button} onClick=${clear}>Clear<//>`}
    </div>
    ${advice(byState) && html`<p id="upload-advice" class="hint">${advice(byState)}</p>`}
    <ul id="upload-list" tabindex="0" aria-label="Uploads">${shown.map(row)}</ul>
    ${shown.length < ordered.length && html`<${Button} class="link" onClick=${() => setWhole(true)}>Show all ${ordered.length.toLocaleString()}<//>`}
  </section>`;
}
