// The form that edits an item's title, tags, date and words.

import { call, route } from "./api.js";
import { button, element } from "./dom.js";
import { clock } from "./players.js";
import { partsShown, textOf } from "./reading.js";

const CHANGED_ELSEWHERE = "It was changed elsewhere after you opened it. Copy what you typed and cancel to see that change, or save yours over it.";

const labelled = (label, control) => element("label", {}, label, control);
const area = (value, rows) => element("textarea", { value, defaultValue: value, rows });
const isChanged = (control) => control.value !== control.defaultValue.replace(/\r\n?/g, "\n");

// Its controls, and a function that gives what has changed.
async function wordsOf(item, chosen) {
  if (item.segments) {
    const areas = item.segments.map(({ text }) => area(text, 2));
    const segments = () => item.segments.map((segment, place) => ({ ...segment, text: areas[place].value })).filter(({ text }) => text.trim());
    return [areas.map((each, place) => labelled(clock(item.segments[place].start_s), each)), () => areas.some(isChanged) && { segments: segments() }];
  }
  const one = (label, text, more) => {
    const control = area(text ?? "", 10);
    return [labelled(label, control), () => isChanged(control) && { text: control.value, ...more }];
  };
  if (!item.media.length) return one("Text", (await call(route(item.collection, "get"), { body: { ids: [item.id] } })).items[0]?.text);
  if (["audio", "video"].includes(item.modality)) return one("Transcript", "");
  const page = chosen.span?.page;
  if (page || item.modality === "image" || item.media[0].type === "application/pdf") {
    return one(page ? `Text of page ${page}` : "Text", textOf(partsShown(item, chosen)), page && { page });
  }
  return [null, () => null];
}

export async function editor(item, chosen, onDone) {
  const input = (value) => element("input", { value, defaultValue: value });
  const [title, tags] = [input(item.title ?? ""), input([item.metadata.tags ?? []].flat().join(", "))];
  const date = Object.assign(input(item.metadata._file?.date ?? ""), { placeholder: "1974-08-17, 1974-08 or 1974" });
  const [words, changedWords] = await wordsOf(item, chosen);
  const [error, save] = [element("p", { className: "error", role: "alert" }), element("button", { className: "primary" }, "Save")];
  let { version } = item;

  async function onsubmit(event) {
    event.preventDefault();
    const listed = [...new Set(tags.value.split(",").map((tag) => tag.trim()).filter(Boolean))];
    const body = { ...(isChanged(title) && { title: title.value.trim() }), ...(isChanged(tags) && { metadata: { tags: listed.length ? listed : null } }), ...changedWords() };
    if (isChanged(date)) body.date = date.value.trim();
    if (!Object.keys(body).length) return onDone(false);
    save.disabled = true;
    try {
      await call(route(item.collection, `items/${encodeURIComponent(item.id)}`), { method: "PATCH", body, version });
      onDone(true);
    } catch (failure) {
      const isChangedElsewhere = failure.status === 412;
      error.textContent = `It was not saved. ${isChangedElsewhere ? CHANGED_ELSEWHERE : failure.message}`;
      if (isChangedElsewhere) [version, save.textContent] = [null, "Save mine anyway"];
      save.disabled = false;
    }
  }

  const buttons = element("div", { className: "row" }, save, button("Cancel", () => onDone(false)));
  const form = element("form", { className: "editor", onsubmit }, labelled("Title", title), labelled("Tags, with commas between them", tags), labelled("Date", date), words, error, buttons);
  return Object.assign(form, { isDirty: () => isChanged(title) || isChanged(tags) || isChanged(date) || Boolean(changedWords()) });
}
