// The query field and the controls under it.

import { attach, attached, toggleRecording } from "./attachments.js";
import { byId, closer, element, icon } from "./dom.js";
import { conditions, described, setUpFilters, withConditions } from "./filters.js";
import { shortName } from "./hits.js";
import { TOP_FOLDER, UNLIKE, go, known, state } from "./state.js";

const chip = (label, changes, preview) =>
  element("li", {}, preview, element("span", {}, label), closer(`Remove ${label}`, () => go(changes)));

function chips({ like, like_name, with: token }) {
  const attachment = attached.get(token);
  const preview = attachment?.field === "image" && element("img", { src: attachment.url, alt: "", onerror: (event) => event.target.remove() });
  return [
    like && chip(`Like ${like_name || shortName(like)}`, UNLIKE),
    token && chip(attachment?.name ?? "A missing file", { with: "" }, preview),
    ...conditions().map((condition, place, all) => chip(described(condition), withConditions(all.toSpliced(place, 1)))),
  ].filter(Boolean);
}

export function showControls() {
  const now = state();
  const names = new Set([...known.collections.map(({ name }) => name), now.collection].filter(Boolean));
  byId("collection").replaceChildren(new Option("All collections", ""), ...[...names].map((name) => new Option(name, name)));
  byId("collection").value = now.collection;
  byId("mode").disabled = Boolean(now.like || now.with);
  byId("mode").value = byId("mode").disabled ? "" : now.mode;
  for (const choice of byId("modality").elements) choice.checked = choice.value === now.modality;
  byId("chips").replaceChildren(...chips(now));
}

export function setUpControls() {
  const typed = () => ({ q: byId("query").value.trim(), weak: "", ...(byId("query").value.trim() !== state().q && { ignore: "" }), ...(byId("query").value.trim() && UNLIKE) });
  for (const control of document.querySelectorAll("[data-icon]")) control.append(icon(control.dataset.icon));
  byId("search").onsubmit = (event) => {
    event.preventDefault();
    if (matchMedia("(pointer: coarse)").matches) byId("query").blur(); // The keyboard would cover the hits.
    go(typed(), { afresh: true });
  };
  for (const name of ["collection", "mode", "modality"]) {
    byId(name).onchange = (event) => go({ ...typed(), [name]: event.target.value, ...TOP_FOLDER });
  }
  byId("attach").onclick = () => byId("query-file").click();
  byId("query-file").onchange = async ({ target }) => {
    if (target.files.length) await attach(target.files[0]);
    target.value = "";
  };
  byId("record").onclick = toggleRecording;
  if (!navigator.mediaDevices) {
    byId("record").title = "The microphone needs localhost or HTTPS";
    byId("record").classList.add("off");
  }
  setUpFilters(typed);
}
