// The form that edits an item's title, tags, date and words.

import { call, route } from "./api.js";
import { clock, typedDate } from "./dates.js";
import { about, isRow, ownTags } from "./hits.js";
import { Unloaded, useLoad } from "./loading.js";
import { partsShown, textOf } from "./reading.js";
import { tagsIn } from "./selection.js";
import { Button, Field, Form, html, useLayoutEffect, useRef, useState } from "./ui.js";
import { mayLeave, useUnsaved } from "./unsaved.js";

const CHANGED_ELSEWHERE = "It was changed elsewhere after you opened it. Copy what you typed and cancel to see that change, or save yours over it.";

const asTyped = (text) => (text ?? "").replace(/\r\n?/g, "\n");
const columnsOf = (item) => Object.entries(item.metadata).filter(([name, value]) => !["_file", "tags"].includes(name) && typeof value !== "object");

// A number stays a number if it is still written as one.
function cellValue(before, text) {
  if (typeof before === "number" && text.trim() && Number.isFinite(Number(text))) return Number(text);
  return typeof before === "boolean" && ["true", "false"].includes(text) ? text === "true" : text || null;
}

// A row's text often has a line for each column. A corrected cell must change both, or searches would find the old value.
function rowWords(item, text) {
  const columns = columnsOf(item);
  const lineOf = (name, value) => `\n${name}: ${value}\n`;
  const isRepeated = ([name, value]) => `\n${text}\n`.includes(lineOf(name, value));
  const isOnlyColumns = columns.filter(isRepeated).map(([name, value]) => `${name}: ${value}`).join("\n").length === text.length;
  const fields = [...columns.map(([label, value]) => ({ label, value: String(value) })), ...(isOnlyColumns ? [] : [{ label: "Text", value: text, rows: 4 }])];
  function change(values) {
    const cells = columns.map(([name, before], place) => [name, before, values[place]]).filter(([, before, now]) => String(before) !== now);
    const lines = cells.reduce((all, [name, before, now]) => all.replace(lineOf(name, before), () => (now ? lineOf(name, now) : "\n")), `\n${isOnlyColumns ? text : values.at(-1)}\n`).trim();
    return { ...(lines !== text && { text: lines }), metadata: Object.fromEntries(cells.map(([name, before, now]) => [name, cellValue(before, now)])) };
  }
  return { fields, change };
}

// Resolves to the fields for the item's words, and a function that turns their values into a PATCH.
async function wordsOf(item, chosen) {
  const one = (label, text, more) => ({ fields: [{ label, value: asTyped(text), rows: 10 }], change: ([value]) => ({ text: value, ...more }) });
  if (item.segments) {
    const change = (values) => ({ segments: item.segments.map((segment, place) => ({ ...segment, text: values[place] })).filter(({ text }) => text.trim()) });
    return { fields: item.segments.map(({ start_s, text }) => ({ label: clock(start_s), value: asTyped(text), rows: 2 })), change };
  }
  if (!item.media.length) {
    const text = asTyped((await call(route(item.collection, "get"), { body: { ids: [item.id] } })).items[0]?.text);
    return isRow(item) ? rowWords(item, text) : one("Text", text);
  }
  if (["audio", "video"].includes(item.modality)) return one("Transcript", "");
  const page = chosen.span?.page;
  if (page || item.modality === "image" || item.media[0].type === "application/pdf") {
    return one(page ? `Text of page ${page}` : "Text", textOf(partsShown(item, chosen)), page && { page });
  }
  return { fields: [] };
}

function EditForm({ item, words, onDone }) {
  const fields = [
    { label: "Title", value: item.title ?? "" },
    { label: "Tags", value: ownTags(item).join(", "), hint: "Put commas between tags." },
    { label: "Date", value: String(about(item).date ?? ""), hint: "1974-08-17, 1974-08 or 1974. Empty it to take a correction back." },
    ...words.fields,
  ];
  const [[values, setValues], [version, setVersion], element] = [useState(fields.map(({ value }) => value)), useState(item.version), useRef()];
  const isChanged = (place) => values[place] !== fields[place].value;
  useUnsaved(values.map((value, place) => isChanged(place) && `${fields[place].label}: ${value}`).filter(Boolean).join("\n"));
  useLayoutEffect(() => element.current.querySelector("input").focus(), []);

  async function save() {
    const [title, tags, date, ...rest] = values;
    const body = { ...(rest.some((_, place) => isChanged(place + 3)) && words.change(rest)), ...(isChanged(0) && { title: title.trim() }), ...(isChanged(2) && { date: typedDate(date.trim()) }) };
    const listed = tagsIn(tags, ownTags(item));
    if (isChanged(1)) body.metadata = { ...body.metadata, tags: listed.length ? listed : null };
    if (!Object.keys(body).length) return onDone(false);
    try {
      await call(route(item.collection, `items/${encodeURIComponent(item.id)}`), { method: "PATCH", body, headers: version && { "If-Match": `"${version}"` } });
    } catch (error) {
      if (error.status === 412) setVersion(null);
      throw new Error(`It was not saved. ${error.status === 412 ? CHANGED_ELSEWHERE : error.message}`, { cause: error });
    }
    return onDone(true);
  }
  const field = ({ label, hint, rows }, place) => html`<${Field} label=${label} hint=${hint}>
    <${rows || fields[place].value.includes("\n") ? "textarea" : "input"} rows=${rows} value=${values[place]} onInput=${({ target }) => setValues((all) => all.with(place, target.value))} />
  <//>`;
  const buttons = html`<button class="primary">${version ? "Save" : "Save mine anyway"}</button><${Button} onClick=${async () => (await mayLeave()) && onDone(false)}>Cancel<//>`;
  return html`<div class="editor" ref=${element}><${Form} onSubmit=${save} buttons=${buttons}>${fields.map(field)}<//></div>`;
}

// It keeps the item as it was when the form opened, because the PATCH must name that version.
export function Editor({ item, chosen, onDone }) {
  const load = useLoad("words", async () => ({ item, words: await wordsOf(item, chosen) }));
  return load.value ? html`<${EditForm} ...${load.value} onDone=${onDone} />` : html`<${Unloaded} load=${load} />`;
}
