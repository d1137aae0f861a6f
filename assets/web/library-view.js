// The collections.

import { call, route } from "./api.js";
import { FilesView } from "./files-view.js";
import { MODALITIES } from "./hits.js";
import { CollectionField } from "./naming.js";
import { attempt } from "./notices.js";
import { isBusy, workLeft } from "./progress.js";
import { edited } from "./server.js";
import { AFRESH, TOP_FOLDER, go, inScope, known, state } from "./state.js";
import { Button, Form, Icon, Link, ask, counted, html } from "./ui.js";
import { destination } from "./unsaved.js";

async function remove({ name, count }) {
  const paths = (await call(route(name, "folders"))).folders.map(({ path }) => path).join(", ");
  if (paths && !known.access.owner) return ask(`“${name}” cannot be deleted with this key`, "It has a watched folder, and only the server's owner can end a watch.");
  const watch = paths && ` The watch on ${paths} ends, but the files there are not touched.`;
  const warning = `Its ${counted(count, "item")}, their titles and tags, and the server's copies of their files will be gone.${watch} This cannot be undone.`;
  if (!(await ask(`Delete the collection “${name}”?`, warning, "Delete"))) return;
  await call(route(name), { method: "DELETE" });
  if (destination.get() === name) destination.set(null);
  await edited();
}

function CollectionCard({ collection }) {
  const { name, count, modalities } = collection;
  const kind = ([modality, parts]) => html`<li><i class="dot ${modality}" />${MODALITIES[modality]} ${parts.toLocaleString()}</li>`;
  return html`<li class="card">
    <h2><${Link} to=${{ collection: name, ...TOP_FOLDER }}><${Icon} name="folder" />${name}<//></h2>
    <p>${counted(count, "item")}</p>
    <ul class="legend" aria-label="Searchable parts">${Object.entries(modalities).map(kind)}</ul>
    ${isBusy(collection) && html`<p class="hint">${workLeft(collection)}</p>`}
    <div class="row actions">
      ${count > 1 && html`<${Link} to=${{ ...AFRESH, view: "duplicates", collection: name }} aria-label="Duplicates in ${name}">Duplicates<//>`}
      ${known.mayWrite && !known.access.filter && html`<${Button} class="link danger" aria-label="Delete collection ${name}" onClick=${() => attempt(() => remove(collection))}>Delete<//>`}
    </div>
  </li>`;
}

function Creator() {
  async function create(form) {
    await call(route(form.get("collection")), { method: "PUT" });
    await edited();
    go({ collection: form.get("collection"), ...TOP_FOLDER });
  }
  return html`<li class="card zone"><h2>New collection</h2><${Form} onSubmit=${create} buttons=${html`<button>Create</button>`}><${CollectionField} label="Name of the new collection" /><//></li>`;
}

export default function LibraryView() {
  if (state().collection) return html`<${FilesView} key=${state().collection} collection=${inScope()[0]} />`;
  return html`<div class="summary"><h2 class="heading">Library</h2><p role="status">${counted(known.collections.length, "collection")}</p></div>
    <ul class="shelves">${known.collections.map((collection) => html`<${CollectionCard} key=${collection.name} collection=${collection} />`)}${known.access.owner && html`<${Creator} />`}</ul>`;
}
