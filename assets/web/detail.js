// One file in full, over the whole screen: its picture, player or words, and a panel of its facts.

import { cited } from "./answer.js";
import { ApiError, call, route } from "./api.js";
import { deleteFiles, isDeleted } from "./deleting.js";
import { Editor } from "./editing.js";
import { FileFacts, isInTable, tableSelection } from "./file-facts.js";
import { asHit, dateOf, fileName, identity, isVisual, kindOf, nameOf, opening } from "./hits.js";
import { Unloaded, useLoad } from "./loading.js";
import { wordsOf } from "./marking.js";
import { Toasts, attempt } from "./notices.js";
import { Player, playable } from "./players.js";
import { Passage, Steps, Transcript, isScreen, startOfHit } from "./reading.js";
import { download } from "./selection.js";
import { shown } from "./sequence.js";
import { edited } from "./server.js";
import { closeFile, go, known, state } from "./state.js";
import { PagePicture, Photo, Swipeable, largeUrl } from "./stage.js";
import { IconButton, Modal, html, useEffect, useRef, useState } from "./ui.js";

const AROUND = 16; // Parts, so that a page's are all among them.
const LONGEST_SKIP = 50;

async function fetched(collection, id, part, signal) {
  const get = async (include_text) => (await call(route(collection, "get"), { body: { ids: [id], parts: [part - AROUND, part + AROUND], include_text }, signal })).items[0];
  const item = await get(false);
  if (!item) throw new ApiError("It has been deleted, or this key may not read it.", 404);
  if (!item.parts.length && part > 0) return fetched(collection, id, 0, signal); // It has become shorter.
  // A transcript comes only with the text, which for a book would be too much.
  return asHit(collection, { ...item, ...(["audio", "video"].includes(item.modality) && (await get(true))) });
}

// Tables open as lists of rows, so the viewer passes over them.
async function neighbour(index, step) {
  const { sequence } = shown;
  for (let next = index + step; index >= 0 && next >= 0 && next < sequence.length && Math.abs(next - index) <= LONGEST_SKIP; next += step) {
    const [hit] = await sequence.slice(next, next + 1);
    if (hit && !hit.rows && !isDeleted(hit)) return hit;
  }
  return null;
}

function Playing({ item, hit, words, children }) {
  const asked = { ...hit.span, ...(state().t && { start_s: Number(state().t) || 0 }) };
  const start = item.segments && !isScreen(hit) ? startOfHit(item.segments, asked, words) : (asked.start_s ?? 0);
  const [media, [played, setPlayed]] = [useRef(), useState(null)];
  function seek(seconds) {
    setPlayed(seconds);
    if (!media.current) return;
    media.current.currentTime = seconds;
    media.current.play().catch(() => {}); // Its error event says why.
  }
  const player = playable(hit) && html`<${Player} key=${start} hit=${hit} start=${start} media=${media} onTime=${(seconds) => media.current?.paused || setPlayed(seconds)} />`;
  const text = item.segments && !isScreen(hit)
    ? html`<${Transcript} segments=${item.segments} seconds=${played ?? start} words=${words} onSeek=${seek} />`
    : isScreen(hit) && html`<${Passage} item=${item} chosen=${hit} words=${words} />`;
  return children(player, text);
}

// Calls `frame` with what goes on the stage, and with what goes beside it.
function Content({ item, hit, words, frame }) {
  const passage = (isMain) => html`<${Passage} item=${item} chosen=${hit} words=${words} isMain=${isMain} />`;
  if (playable(hit) || item.segments) {
    return html`<${Playing} item=${item} hit=${hit} words=${words}>${(player, text) => (playable(hit) === "video" ? frame(player, text) : frame([player, text], null))}<//>`;
  }
  if (isVisual(hit)) return frame(html`<${Photo} hit=${hit} />`, passage(false));
  const steps = html`<${Steps} item=${item} chosen=${hit} />`;
  return hit.thumbnail_url ? frame([steps, html`<${PagePicture} hit=${hit} words=${words} />`], passage(false)) : frame([steps, passage(true)], null);
}

export function Detail() {
  const { in: collection, item: id, part: number } = state();
  const [part, wanted] = [Number(number) || 0, { collection, id }];
  const place = `${identity(wanted)} ${part}`;
  const load = useLoad(place, (signal) => fetched(collection, id, part, signal), known.edits);
  const [[editing, setEditing], [hasPanel, setPanel], [matches, setMatches]] = [useState(null), useState(null), useState([])];
  const index = shown.sequence.indexOf(wanted);
  const found = index >= 0 ? shown.sequence.at(index) : cited.hits.find((each) => identity(each) === identity(wanted));
  const words = [...new Set([found, ...matches, ...(state().q ? cited.hits : [])].filter((each) => each && identity(each) === identity(wanted)).flatMap(wordsOf))];

  const item = load.value;
  const chosen = item && (item.parts.find((each) => each.part === part) ?? item.parts.at(-1) ?? {});
  // A part that holds recognised words may have no picture or sound of its own.
  const hit = item ? { ...item, ...Object.fromEntries(Object.entries(chosen).filter(([, value]) => value !== null)), modality: item.modality } : found;
  const isPicture = Boolean(hit && isVisual(hit));
  const isEditing = editing === place;
  const isPanelShown = !isPicture || isEditing || (hasPanel ?? (matchMedia("(min-width: 900px)").matches || (kindOf(hit) === "video" && words.length > 0)));

  const step = (by) => attempt(async () => {
    const next = await neighbour(index, by);
    if (next) await go(opening(next));
  });
  useEffect(() => {
    const next = index >= 0 && shown.sequence.at(index + 1);
    if (item && next && isVisual(next) && kindOf(next) !== "video") new Image().src = largeUrl(next);
  }, [item]);
  function press(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by && !event.altKey && !event.metaKey && !event.target.closest("input, textarea, audio, video")) step(by);
  }
  async function remove() {
    const next = !isInTable(item) && (await neighbour(index, 1));
    await deleteFiles(isInTable(item) ? [{ ...item, title: fileName(item), selection: tableSelection(item) }] : [item]);
    await (next && isPicture ? go(opening(next)) : closeFile());
  }
  async function stopEditing(isSaved) {
    if (isSaved) await edited();
    setEditing(null);
  }

  const arrows = index >= 0 && !isEditing && html`
    <${IconButton} class="arrow before" icon="left" label="Previous file" disabled=${index === 0} onClick=${() => step(-1)} />
    <${IconButton} class="arrow after" icon="right" label="Next file" disabled=${index === shown.sequence.length - 1} onClick=${() => step(1)} />`;
  const frame = (main, beside) => html`
    <div class="stage" tabindex=${isPicture ? null : 0} role="region" aria-label="Content">${isPicture ? html`<${Swipeable} onStep=${step} onClose=${closeFile}>${main}<//>` : main}</div>
    ${isPanelShown && item && html`<section class="panel" aria-label="About this file">
      ${isEditing ? html`<${Editor} item=${item} chosen=${chosen} onDone=${stopEditing} />` : html`<${FileFacts} item=${item} hit=${hit} found=${found} onFound=${setMatches}>${beside}<//>`}
    </section>`}`;
  // A photo from the list is shown at once, while the rest of its item loads.
  const early = () => frame(isPicture && kindOf(hit) !== "video" && !load.error ? html`<${Photo} hit=${hit} />` : html`<${Unloaded} load=${load} />`);
  const classes = ["viewer", isPicture && "of-picture", isPanelShown && "with-panel", isEditing && "editing"].filter(Boolean).join(" ");
  return html`<${Modal} id="detail" class=${classes} aria-labelledby="detail-title" onCancel=${closeFile} onKeyDown=${press}>
    <div class="bar">
      <${IconButton} icon="close" label="Close" onClick=${closeFile} />
      <div class="title"><h2 id="detail-title">${hit ? nameOf(hit) : "Opening"}</h2><small>${hit && dateOf(hit)}</small></div>
      ${isPicture && html`<${IconButton} icon="info" label="Details" aria-pressed=${isPanelShown} disabled=${isEditing} onClick=${() => setPanel(!isPanelShown)} />`}
      ${hit?.media_url && html`<${IconButton} icon="download" label="Download" onClick=${() => attempt(() => download([{ ...hit, selection: null }]))} />`}
      ${known.mayWrite && html`
        <${IconButton} icon="edit" label="Edit" disabled=${!item || isEditing} onClick=${() => setEditing(place)} />
        <${IconButton} icon="trash" label=${item && isInTable(item) ? "Delete the table" : "Delete"} disabled=${!item || isEditing} onClick=${() => attempt(remove)} />`}
    </div>
    <div class="body" key=${place}>${item ? html`<${Content} item=${item} hit=${hit} words=${words} frame=${frame} />` : early()}</div>
    ${arrows}
    <${Toasts} />
  <//>`;
}
