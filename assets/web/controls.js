// The query field, which suggests people, places and tags while the user types.

import { call } from "./api.js";
import { attach, attached, isRecording, toggleRecording } from "./attachments.js";
import { GROUPS, choosing } from "./facets.js";
import { asFilter, plain } from "./filters.js";
import { useLatest, useLoad } from "./loading.js";
import { AFRESH, UNLIKE, go, listId, scope, state } from "./state.js";
import { Icon, IconButton, html, useEffect, useLayoutEffect, useRef, useState } from "./ui.js";

const SUGGESTED = GROUPS.filter(({ icon }) => icon);
const MOST_SUGGESTIONS = 6;
const TYPING_MS = 100;

// The values that the last word begins. Each also takes the words before that word, as far as they are part of its name.
async function suggestions(text, signal) {
  const words = text.split(/\s+/);
  if (!/\S\S|[^\0-\u2e7f]/.test(words.at(-1))) return [];
  await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
  const { facets } = await call("/facets", { body: { ...scope(), filter: asFilter(), fields: SUGGESTED.map(({ field }) => field), text: words.at(-1).slice(0, 200) }, signal });
  const taken = (name) => [3, 2, 1].find((count) => count <= words.length && ` ${plain(name)}`.includes(` ${plain(words.slice(-count).join(" "))}`)) ?? 0;
  return SUGGESTED.flatMap((group) => facets[group.field].map(({ value, count }) => ({ group, value, count, taken: taken(group.name(value)) })))
    .sort((one, other) => other.taken - one.taken || other.count - one.count)
    .slice(0, MOST_SUGGESTIONS)
    .map((found) => ({ ...found, rest: words.slice(0, -Math.max(1, found.taken)).join(" ").replace(/(^|\s)(in|at|of|with|from|tagged)$/i, "") }));
}

// `view` is the view that shows the hits.
export function SearchBox({ view }) {
  const [[text, setText], [isTyping, setTyping], [active, setActive]] = [useState(state().q), useState(false), useState(-1)];
  const [input, chooser] = [useRef(), useRef()];
  const load = useLoad(isTyping ? text : "", async (signal) => (isTyping ? suggestions(text, signal).catch(() => []) : []));
  const latest = useLatest(load);
  const offered = (isTyping && latest) || [];
  useLayoutEffect(() => setText(state().q), [listId()]);
  useEffect(() => {
    const pressed = (event) => {
      if (event.key !== "/" || event.target.closest("input, textarea, dialog")) return;
      event.preventDefault();
      input.current.select();
    };
    addEventListener("keydown", pressed);
    return () => removeEventListener("keydown", pressed);
  }, []);

  function search(q, more) {
    const now = state();
    // A file that a reload has lost cannot be searched with.
    const kept = now.view === view ? { with: attached.has(now.with) ? now.with : "" } : AFRESH;
    setTyping(false);
    if (matchMedia("(pointer: coarse)").matches) input.current.blur(); // The keyboard would cover the hits.
    go({ ...kept, view, q, ...(q !== now.q && { ignore: "" }), ...(q && UNLIKE), ...more });
  }
  const pick = ({ group, value, rest }) => search(rest, choosing(group, value));
  function submit(event) {
    event.preventDefault();
    return offered[active] ? pick(offered[active]) : search(input.current.value.trim());
  }
  function type({ target }) {
    setText(target.value);
    setTyping(true);
    setActive(-1);
  }
  function move(event) {
    const step = { ArrowDown: 1, ArrowUp: -1, Escape: 0 }[event.key];
    if (step === undefined || !offered.length) return;
    event.preventDefault();
    if (step) setActive(((active + 2 + step + offered.length) % (offered.length + 1)) - 1);
    else setTyping(false);
  }
  async function choose({ target }) {
    if (target.files.length) await attach(target.files[0]);
    target.value = "";
  }
  const option = (each, place) => html`<li id="suggestion-${place}" role="option" aria-selected=${place === active} onMouseDown=${(event) => event.preventDefault()} onClick=${() => pick(each)}>
    <${Icon} name=${each.group.icon} /><span>${each.group.name(each.value)} <small>${each.group.detail(each.value) || each.group.title}</small></span> <small>${each.count.toLocaleString()}</small>
  </li>`;
  return html`<form id="search" role="search" onSubmit=${submit}>
    <div class="query">
      <button class="icon" aria-label="Find"><${Icon} name="search" /></button>
      <input
        id="query" ref=${input} type="search" aria-label="Search" placeholder="Search or ask" autocomplete="off" enterkeyhint="search"
        aria-autocomplete="list" aria-controls=${offered.length ? "suggestions" : null} aria-activedescendant=${offered[active] ? `suggestion-${active}` : null}
        value=${text} onInput=${type} onKeyDown=${move} onBlur=${() => setTyping(false)}
      />
      <${IconButton} icon="picture" label="Use a picture or file as the query" onClick=${() => chooser.current.click()} />
      <${IconButton} icon="microphone" label="Record a query" class=${navigator.mediaDevices ? "" : "off"} aria-pressed=${isRecording()} onClick=${toggleRecording} />
      ${offered.length > 0 && html`<ul id="suggestions" role="listbox" aria-label="Suggestions">${offered.map(option)}</ul>`}
    </div>
    <input id="query-file" ref=${chooser} type="file" hidden onChange=${choose} />
  </form>`;
}
