// The owner signs other devices in, makes keys for apps, and revokes both.

import { call, route } from "./api.js";
import { foldersOfKey } from "./conditions.js";
import { localTime, shownDate } from "./dates.js";
import { Unloaded, useLoad } from "./loading.js";
import { attempt } from "./notices.js";
import { edited } from "./server.js";
import { signInLink } from "./sign-in.js";
import { known } from "./state.js";
import { Button, Check, Copyable, Empty, Field, Form, IconButton, Sheet, ask, html, useState } from "./ui.js";
import { encode } from "./vendor/uqr.js";

function KeyRow({ id, name, collections, write, created_at, suspended, filter, unclaimed }) {
  const revoke = async () => (await ask(`Revoke “${name}”?`, "Whatever uses it stops working at once, and so do the links that it was given.", "Revoke")) && call(`/keys/${id}`, { method: "DELETE" });
  const control = (verb, act, more = "") => html`<${Button} class="link ${more}" aria-label="${verb} ${name}" onClick=${() => attempt(async () => (await act()) && edited())}>${verb}<//>`;
  const limit = filter ? `, but only ${foldersOfKey(filter).join(", ") || "the items that match its filter"}` : "";
  const sentences = [
    suspended && "Suspended, because the server was restored from a backup. Enable it only if it should still work.",
    unclaimed && "Its link has not been used yet.",
    collections.length ? `${write ? "Can search and change" : "Can search"} ${collections.join(", ")}${limit}.` : "Its collections have been deleted, so it opens none.",
    `Made on ${shownDate(localTime(Date.parse(created_at)))}.`,
  ];
  return html`<li>
    <div><b>${name}</b><p class="hint">${sentences.filter(Boolean).join(" ")}</p></div>
    <div class="row actions">${suspended && control("Enable", () => call(`/keys/${id}/enable`, { method: "POST" }))}${control("Revoke", revoke, "danger")}</div>
  </li>`;
}

function QrCode({ text }) {
  const { data, size } = encode(text, { ecc: "M", border: 4 });
  const squares = data.flatMap((row, y) => row.flatMap((isDark, x) => (isDark ? `M${x} ${y}h1v1h-1z` : [])));
  return html`<svg class="qr" viewBox="0 0 ${size} ${size}" role="img" aria-label="The link as a QR code"><rect width=${size} height=${size} /><path d=${squares.join("")} /></svg>`;
}

function LinkSheet({ made: { name, link }, isUsed, onClose }) {
  // "localhost" would name the phone itself.
  const isLocal = /^(localhost|127\.[\d.]+|\[::1\])$/.test(location.hostname);
  const origins = isLocal && link.addresses.length ? link.addresses : [location.origin];
  const [origin, setOrigin] = useState(origins[0]);
  if (isUsed) return html`<${Sheet} title="“${name}” is signed in" onClose=${onClose}><p>The link has been used, and works no more. If it was not that device, revoke the key.</p><//>`;
  return html`<${Sheet} title="Sign “${name}” in" onClose=${onClose}>
    <p>Scan this code with the other device, or send it the link. The link works once, within ${link.expires_in_s / 60} minutes.</p>
    ${isLocal && !link.addresses.length && html`<p class="notice warning">This server listens only on this machine, so no other device can open the link. Start it with --host 0.0.0.0.</p>`}
    ${isLocal && location.protocol === "https:" && html`<p class="notice warning">The server's certificate may not cover this address. Open this page by the name in the certificate, and make the link there.</p>`}
    <${QrCode} text=${signInLink(origin, link.code)} />
    ${origins.length > 1 && html`<${Field} label="The server's address"><select value=${origin} onChange=${({ target }) => setOrigin(target.value)}>${origins.map((each) => html`<option>${each}</option>`)}</select><//>`}
    <${Copyable} text=${signInLink(origin, link.code)} label="Copy the link" />
  <//>`;
}

// The folders in `folder`. Each can be ticked, and opened to show its own.
function FolderTree({ collection, folder = "", chosen, onChange }) {
  const [opened, setOpened] = useState([]);
  const load = useLoad(folder, (signal) => call(route(collection, "browse"), { body: { folder, limit: 1 }, signal }));
  const flipped = (list, path) => (list.includes(path) ? list.filter((each) => each !== path) : [...list, path]);
  const branch = (path) => html`<li key=${path}>
    <div class="row">
      <${IconButton} icon="right" label="Folders in ${path}" aria-expanded=${opened.includes(path)} onClick=${() => setOpened(flipped(opened, path))} />
      <${Check} checked=${chosen.includes(path)} onChange=${() => onChange(flipped(chosen, path))}>${path.slice(folder.length).replace(/^\/(?=.)/, "")}<//>
    </div>
    ${opened.includes(path) && html`<${FolderTree} collection=${collection} folder=${path} chosen=${chosen} onChange=${onChange} />`}
  </li>`;
  if (!load.value) return html`<${Unloaded} load=${load} />`;
  return html`<ul class="tree">${load.value.folders.length ? load.value.folders.map(branch) : html`<li class="hint">${folder ? "It" : collection} has no folders.</li>`}</ul>`;
}

function Maker({ onMade }) {
  const [[collections, setCollections], [folders, setFolders]] = [useState(known.collections.length === 1 ? [known.collections[0].name] : []), useState(null)];
  async function make(form, kind, element) {
    if (!collections.length) throw new Error("Tick at least one collection.");
    if (folders && !folders.length) throw new Error("Tick at least one folder.");
    const made = await call("/keys", { body: { name: form.get("name").trim(), collections, folders, write: form.has("write"), link: kind !== "key" } });
    element.elements.name.value = "";
    await edited();
    onMade(made);
  }
  const tick = (name) => ({ target }) => setCollections(target.checked ? [...collections, name] : collections.filter((each) => each !== name));
  const choices = known.collections.map(({ name }) => html`<${Check} checked=${collections.includes(name)} onChange=${tick(name)}>${name}<//>`);
  return html`<${Form} class="card stack" onSubmit=${make} buttons=${html`<button class="primary" value="link">Make a sign-in link</button><button value="key">Make a key for an app</button>`}>
    <h2>Let a device or an app in</h2>
    <${Field} label="Who or what it is for"><input name="name" required pattern=".*\\S.*" maxlength="200" placeholder="Kitchen tablet" autocomplete="off" /><//>
    <fieldset><legend>Collections</legend>${choices.length ? choices : html`<p class="hint">Make a collection in the Library first.</p>`}</fieldset>
    <${Check} checked=${Boolean(folders)} onChange=${({ target }) => setFolders(target.checked ? [] : null)}>Only some folders<//>
    ${folders && collections.map((name) => html`<${FolderTree} key=${name} collection=${name} chosen=${folders} onChange=${setFolders} />`)}
    ${folders?.length > 0 && html`<p class="hint">It will see ${folders.join(", ")}, and the folders below.</p>`}
    <${Check} name="write">It may add, change and delete too<//>
  <//>`;
}

function Keys() {
  const [made, setMade] = useState(null);
  const keys = useLoad("keys", (signal) => call("/keys", { signal }), `${known.looks} ${known.edits}`).value?.keys ?? [];
  const close = () => setMade(null);
  return html`<div class="stack">
    <h2 class="heading">Devices and keys</h2>
    ${keys.length > 0 && html`<section class="card" aria-label="Keys"><ul class="entries">${keys.map((key) => html`<${KeyRow} key=${key.id} ...${key} />`)}</ul></section>`}
    <${Maker} onMade=${setMade} />
    ${made?.link && html`<${LinkSheet} made=${made} isUsed=${keys.some(({ id, unclaimed }) => id === made.id && !unclaimed)} onClose=${close} />`}
    ${made?.key && html`<${Sheet} title="Copy the key now" onClose=${close}><p>It is shown only this once.</p><${Copyable} text=${made.key} label="Copy" /><//>`}
  </div>`;
}

export default function KeysView() {
  if (!known.access.owner) return html`<${Empty} title="Only the owner can see the keys" text="That takes the server's main key." />`;
  if (known.access.locked) return html`<${Keys} />`;
  return html`<${Empty} title="This server has no main key" text="Anyone who reaches it can do everything. To let other devices in, start it with --host 0.0.0.0, which also makes a main key. You can then sign devices in here, each limited to some folders." />`;
}
