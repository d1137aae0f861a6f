// Hooks that load what a view shows, and that bring a list back to where it was.

import { attempt } from "./notices.js";
import { listId, place } from "./state.js";
import { Button, Empty, Waiting, html, useLayoutEffect, useMemo, useRef, useState } from "./ui.js";

export const PASSING = [0, 429, 503];
const RETRY_MS = 2000;
const LISTS_KEPT = 12;

const keptLists = new Map();

// One thing that is being loaded. A refresh keeps the old value until the new one is there.
class Load {
  value = undefined;
  error = null;
  isLoading = true;
  stamp = undefined;
  #stopping = null;
  #isRunning = false;
  #isDue = false;

  start(onChange) {
    [this.onChange, this.#stopping, this.#isRunning] = [onChange, new AbortController(), false];
    return () => this.#stopping.abort();
  }

  // A refresh waits for the running one, which could otherwise be put off for ever.
  async refresh() {
    const { signal } = this.#stopping;
    if (signal.aborted || (this.#isDue = this.#isRunning)) return;
    this.#isRunning = true;
    const outcome = await this.fetch(signal).then((value) => ({ value, error: null }), (error) => ({ error }));
    if (signal.aborted) return;
    if (outcome.error && outcome.error.status === undefined) reportError(outcome.error);
    Object.assign(this, outcome, { isLoading: false });
    this.#isRunning = false;
    this.onChange();
    if (this.#isDue) this.refresh();
    else if (PASSING.includes(this.error?.status)) setTimeout(() => this.refresh(), RETRY_MS);
  }
}

// Calls `fetch(signal)` afresh whenever `key` changes, and again whenever `stamp` does.
// With `isKept`, a value is remembered by its key, so that Back shows the list as it was.
export function useLoad(key, fetch, stamp = null, isKept = false) {
  const [, setDrawn] = useState();
  const load = useMemo(() => (isKept && keptLists.get(key)) || new Load(), [key]);
  load.fetch = fetch;
  useLayoutEffect(() => {
    if (isKept) keptLists.set(key, load);
    if (keptLists.size > LISTS_KEPT) keptLists.delete(keptLists.keys().next().value);
    if (load.isLoading || load.error) load.stamp = undefined;
    return load.start(() => setDrawn({}));
  }, [load]);
  useLayoutEffect(() => {
    if (load.stamp !== stamp) load.refresh();
    load.stamp = stamp;
  }, [load, stamp]);
  return load;
}

// While something else loads, gives the last value that there was. A list then does not blink at each letter typed.
export function useLatest({ value }) {
  const latest = useRef();
  return (latest.current = value ?? latest.current);
}

// A list that grows a page at a time. `fetchPage(cursor, signal)` resolves to a page, whose `next` is null at the end.
export function usePages(name, fetchPage, stamp) {
  const own = place();
  async function fetchAll(signal) {
    const pages = [];
    do pages.push(await fetchPage(pages.at(-1)?.next ?? 0, signal));
    while (pages.length < own[name] && pages.at(-1).next !== null);
    return pages;
  }
  const load = useLoad(`${listId()} ${name}`, fetchAll, stamp, true);
  load.more = async () => {
    const before = load.value;
    const page = await fetchPage(before.at(-1).next);
    own[name] = before.length + 1;
    if (load.value !== before) return load.refresh();
    load.value = [...before, page];
    load.onChange();
  };
  return load;
}

export function More({ pages }) {
  const [isBusy, button] = [useRef(false), useRef()];
  async function showMore({ detail: clicks }) {
    if (isBusy.current || clicks > 1) return;
    isBusy.current = true;
    const parent = button.current.parentElement;
    const before = new Set(parent.querySelectorAll("a.opens"));
    await attempt(pages.more);
    isBusy.current = false;
    requestAnimationFrame(() => [...parent.querySelectorAll("a.opens")].find((link) => !before.has(link))?.focus({ preventScroll: Boolean(clicks) }));
  }
  return pages.value.at(-1).next !== null && html`<button ref=${button} type="button" class="more" onClick=${showMore}>Show more</button>`;
}

// Once the list is drawn, scrolls to where the user left it.
export function useKeptScroll(isDrawn) {
  useLayoutEffect(() => {
    if (!isDrawn) return undefined;
    const own = place();
    const note = () => (own.scroll = scrollY);
    if (own.scroll) scrollTo(0, own.scroll);
    addEventListener("scroll", note, { passive: true });
    return () => removeEventListener("scroll", note);
  }, [listId(), isDrawn]);
}

// What stands in for something that has not loaded.
export function Unloaded({ load, label }) {
  if (!load.error) return html`<${Waiting} label=${label} />`;
  const retry = !PASSING.includes(load.error.status) && html`<${Button} onClick=${() => load.refresh()}>Try again<//>`;
  return html`<div class="failure" role="alert"><${Empty} title="This cannot be shown" text=${load.error.message}>${retry}<//></div>`;
}
