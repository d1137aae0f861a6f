// Watched folders: how each fares, and the form that adds one.

import { call, route } from "./api.js";
import { ask, button, complain, counted, element } from "./dom.js";
import { collectionField } from "./naming.js";
import { go, known } from "./state.js";

const STATUSES = { scanning: "Looking through it", ready: "Watched", unavailable: "Unavailable" };

export function folderRow(collection, folder, onChange) {
  const at = (action) => route(collection, `folders/${folder.id}${action}`);
  const control = (label, act, className = "link") =>
    Object.assign(button(label, () => act().then(onChange, complain), className), { ariaLabel: `${label}: ${folder.path}` });
  const scan = (body) => call(at("/scan"), { body });
  const confirmed = (title, text, action, act) => async () => (await ask(title, element("p", {}, text), action)) && act();
  const stop = confirmed(`Stop watching ${folder.path}?`, `Its ${counted(folder.files, "file")} will no longer be found. The files themselves are not touched.`, "Stop watching", () => call(at(""), { method: "DELETE" }));
  const release = confirmed(`Remove ${counted(folder.held, "missing file")}?`, "If their drive is only unplugged, keep them, or they will have to be indexed again.", "Remove", () => scan({ confirm_removals: true }));
  const counts = [counted(folder.files, "file"), ...Object.entries({ unopened: "still to open", skipped: "skipped", failed: "failed", held: "missing" }).map(([field, word]) => folder[field] && `${folder[field].toLocaleString()} ${word}`)];
  const problems = folder.problems.filter(({ message }) => message !== folder.cause).map(({ path, message }) => element("p", { className: "hint" }, `${path}: ${message}`));
  return element(
    "li",
    {},
    element("div", {}, element("b", {}, folder.path), element("p", { className: "hint" }, `${STATUSES[folder.status]}: ${counts.filter(Boolean).join(", ")}`), folder.cause && element("p", { className: "error" }, folder.cause), problems),
    known.access.owner && element("div", { className: "row actions" }, control("Scan now", () => scan({})), folder.held > 0 && control("Remove the missing", release), control("Stop watching", stop, "link danger")),
  );
}

export function folderForm() {
  const path = element("input", { id: "watched-path", required: true, placeholder: "/mnt/nas/photos", autocapitalize: "off" });
  const [collection, field] = collectionField("watched-collection", "Into the collection", known.collections.map(({ name }) => name), "library");
  const error = element("p", { className: "error", role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    call(route(collection.value, "folders"), { body: { path: path.value.trim() } }).then(() => go({}, { afresh: true }), ({ message }) => (error.textContent = message));
  };
  return element(
    "form",
    { className: "card stack", onsubmit },
    element("h2", {}, "Watch a folder"),
    element("p", { className: "hint" }, "Its files are indexed where they lie, and their changes are followed. It must be on the server, under a folder that --watch or --allow-local-files names."),
    element("div", { className: "field" }, element("label", { htmlFor: path.id }, "Folder on the server"), path),
    field,
    error,
    element("button", {}, "Watch"),
  );
}
