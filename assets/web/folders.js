// Watched folders: how each fares, and the forms that add one and say that one has moved.

import { call, route } from "./api.js";
import { CollectionField } from "./naming.js";
import { attempt } from "./notices.js";
import { edited } from "./server.js";
import { known } from "./state.js";
import { Button, Field, Form, Sheet, ask, counted, html, useState } from "./ui.js";

const STATUSES = { scanning: "Looking through it", ready: "Watched", unavailable: "Unavailable" };
const COUNTS = { unopened: "still to open", skipped: "skipped", failed: "failed", held: "missing" };

const PathField = ({ label, hint, ...rest }) => html`<${Field} label=${label} hint=${hint}><input name="path" required placeholder="/mnt/nas/photos" autocapitalize="off" autocomplete="off" ...${rest} /><//>`;

function MoveForm({ folder, path, onClose }) {
  async function move(form) {
    await call(path, { method: "PATCH", body: { path: form.get("path").trim() } });
    await edited();
    onClose();
  }
  return html`<${Sheet} title="Where is the folder now?" onClose=${onClose}>
    <p>Use this after you have moved or renamed the folder, or mounted its drive elsewhere. Its files keep their titles and tags, and are not indexed again.</p>
    ${folder.from_flag && html`<p>The server's --watch flag names the old path. Change that flag too, before the next start.</p>`}
    <${Form} onSubmit=${move} buttons=${html`<button class="primary">Save</button>`}><${PathField} label="New path" defaultValue=${folder.path} autofocus /><//>
  <//>`;
}

export function FolderRow({ collection, folder }) {
  const [isMoving, setMoving] = useState(false);
  const path = route(collection, `folders/${folder.id}`);
  const change = (action) => () => attempt(async () => (await action()) && edited());
  const control = (label, onClick, more = "") => html`<${Button} class="link ${more}" aria-label="${label}: ${folder.path}" onClick=${onClick}>${label}<//>`;
  const scan = (body) => call(`${path}/scan`, { body });
  const returns = folder.from_flag ? " The server was started with --watch for this folder, so the watch returns at the next start unless you remove that flag." : "";
  const stop = async () =>
    (await ask(`Stop watching ${folder.path}?`, `Its ${counted(folder.files, "file")} will no longer be found. The files themselves are not touched, and their titles and tags are kept for 90 days.${returns}`, "Stop watching")) && call(path, { method: "DELETE" });
  const release = async () =>
    (await ask(`Remove ${counted(folder.held, "missing file")}?`, "If their drive is only unplugged, keep them, or they will have to be indexed again.", "Remove")) && scan({ confirm_removals: true });
  const counts = [counted(folder.files, "file"), ...Object.entries(COUNTS).map(([field, word]) => folder[field] && `${folder[field].toLocaleString()} ${word}`)];
  return html`<li>
    <div>
      <b>${folder.path}</b>
      <p class="hint">${STATUSES[folder.status]}: ${counts.filter(Boolean).join(", ")}</p>
      ${folder.cause && html`<p class="error">${folder.cause}</p>`}
      ${folder.problems.filter(({ message }) => message !== folder.cause).map((problem) => html`<p class="hint">${problem.path}: ${problem.message}</p>`)}
      ${folder.skips.length > 0 && html`<details class="hint skips">
        <summary>${folder.skips.length < folder.skipped ? `${folder.skips.length} of the skipped files` : "The skipped files"}</summary>
        ${folder.skips.map((skip) => html`<p>${skip.path}: ${skip.message}</p>`)}
      </details>`}
    </div>
    ${known.access.owner && html`<div class="row actions">
      ${control("Scan now", change(() => scan({})))}${control("It has moved", () => setMoving(true))}
      ${folder.held > 0 && control("Remove the missing", change(release))}${control("Stop watching", change(stop), "danger")}
    </div>`}
    ${isMoving && html`<${MoveForm} folder=${folder} path=${path} onClose=${() => setMoving(false)} />`}
  </li>`;
}

export function FolderForm() {
  async function watch(form, _, element) {
    await call(route(form.get("collection"), "folders"), { body: { path: form.get("path").trim() } });
    element.elements.path.value = "";
    await edited();
  }
  return html`<${Form} class="card stack" onSubmit=${watch} buttons=${html`<button>Watch</button>`}>
    <h2>Watch a folder</h2>
    <p class="hint">Its files are indexed where they lie, and their changes are followed. crossfind never changes them.</p>
    <div class="fields-row">
      <${PathField} id="watched-path" label="Folder on the server" hint="It must lie under a folder that --watch or --allow-local-files names." />
      <${CollectionField} label="Into the collection" initial="library" choices=${known.collections.map(({ name }) => name)} />
    </div>
  <//>`;
}
