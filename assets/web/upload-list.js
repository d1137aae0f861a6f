// Shows how the uploads fare.

import { byId, element } from "./dom.js";
import { cancel, changed, clear, isOpen, isUnsent, retry, tasks } from "./uploads.js";

const SHOWN = 100;
const REDRAW_MS = 150;
// In the order of the list. Each has its word in the count, and in a row.
const STATES = {
  failed: ["failed", "Failed"],
  withheld: ["with secrets withheld", "It is a secret, and is found by its name only"],
  unknown: ["unknown", "It was sent, but no answer came. It may have been added."],
  forgotten: ["sent", "It reached the server, which no longer says how it went. Look for it in the Library."],
  sending: ["to send", "Sending"],
  stored: ["being indexed", "On the server, being indexed"],
  waiting: ["to send", "Waiting to be sent"],
  duplicate: ["there already", "It is there already"],
  added: ["added", "Added"],
  cancelled: ["cancelled", "Cancelled"],
};

const rows = new WeakMap();
let isWanted = false;
let timer = null;

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function row(task) {
  if (!rows.has(task)) rows.set(task, element("li", {}, element("span", {}, task.name), element("progress", { ariaLabel: task.name }), element("span", { className: "outcome" })));
  const made = rows.get(task);
  const [, bar, outcome] = made.children;
  made.className = task.state;
  bar.hidden = !["sending", "stored"].includes(task.state);
  if (task.share) bar.value = task.share;
  else bar.removeAttribute("value");
  setText(outcome, ((isOpen(task) || ["failed", "withheld"].includes(task.state)) && task.message) || STATES[task.state][1]);
  return made;
}

function draw() {
  timer = null;
  const byState = Map.groupBy(tasks, ({ state }) => state);
  const ordered = Object.keys(STATES).flatMap((state) => byState.get(state) ?? []);
  const counts = [...Map.groupBy(ordered, ({ state }) => STATES[state][0])].map(([word, own]) => `${own.length.toLocaleString()} ${word}`);
  const advice = tasks.some(isUnsent) ? "Keep this page open until all are sent." : tasks.some(isOpen) ? "All have reached the server. You can leave this page." : "";
  byId("uploads").hidden = !tasks.length || !isWanted;
  setText(byId("upload-count"), counts.join(", "));
  setText(byId("upload-advice"), `${advice}${tasks.length > SHOWN ? ` The list has the first ${SHOWN}, failed ones first.` : ""}`);
  byId("cancel").hidden = !tasks.some(isOpen);
  byId("clear").hidden = tasks.some(isOpen);
  byId("resend").hidden = !tasks.some(({ canRetry }) => canRetry);
  byId("upload-list").replaceChildren(...ordered.slice(0, SHOWN).map(row));
}

export function showUploads(wanted) {
  isWanted = wanted;
  draw();
}

export function setUpUploadList() {
  changed.addEventListener("change", () => (timer ??= setTimeout(draw, REDRAW_MS)));
  byId("cancel").onclick = cancel;
  byId("clear").onclick = clear;
  byId("resend").onclick = retry;
}
