// All the files by date, newest first. Only the tiles near the screen exist, so a large library costs no more than a small one.

import { Tile } from "./entries.js";
import { Filters } from "./facets.js";
import { asFilter, conditions } from "./filters.js";
import { Unloaded } from "./loading.js";
import { attempt } from "./notices.js";
import { Scrubber, monthName } from "./scrubber.js";
import { Examples } from "./search-view.js";
import { SelectButton, isSelected, isSelecting, setSelected } from "./selection.js";
import { useSequence } from "./sequence.js";
import { filesStamp, place, scope, state } from "./state.js";
import { between, cornerOf, layOut, sectionAt } from "./timeline-layout.js";
import { TimelinePages } from "./timeline-pages.js";
import { Empty, Link, counted, html, useLayoutEffect, useMemo, useRef, useState } from "./ui.js";

const SPARE_SCREENS = 0.6;
const SETTLING_MS = 50; // While the scrubber is dragged, the files that only fly past are not fetched.
// An address book has hundreds of cards, and their dates say nothing. They show once a filter is chosen.
const WITHOUT_CONTACTS = { "_file.kind": { $ne: "contact" } };

const pixels = (number) => `${number}px`;
const range = (from, to) => Array.from({ length: to - from }, (_, place) => from + place);

// The search box stays at the top of the window, so the visible part of the timeline starts under it.
const topEdge = () => document.getElementById("search").offsetHeight;

function Month({ layout, section, pages, isNamed }) {
  const { date, start, count, top, bottom, column, from, to } = section;
  const width = Math.min(count, layout.columns) * layout.step;
  const tile = (index) => {
    const { x, y } = cornerOf(layout, section, index);
    const [hit, style] = [pages.at(index), { left: pixels(x), top: pixels(y), width: pixels(layout.side) }];
    return hit ? html`<${Tile} key=${index} hit=${hit} style=${style} />` : html`<li key=${index} class="tile" style=${style} />`;
  };
  const atHand = range(from, to).map(pages.at).filter(Boolean);
  const selectAll = ({ target: { checked } }) => attempt(async () => setSelected(await pages.slice(start, start + count), checked));
  return html`<section style=${{ top: pixels(top), left: pixels(column * layout.step), width: pixels(width - layout.step + layout.side), height: pixels(bottom - top) }}>
    <div class="month-name">
      ${isSelecting() && html`<input type="checkbox" aria-label="Select all of ${monthName(section)}" checked=${atHand.length > 0 && atHand.every(isSelected)} onChange=${selectAll} />`}
      <h2>${date || isNamed ? monthName(section, width < 220 ? "short" : "long") : "Last added first"}</h2>
    </div>
    <ol>${range(from, to).map(tile)}</ol>
  </section>`;
}

function Months({ pages }) {
  const [element, [width, setWidth], [y, setY]] = [useRef(), useState(0), useState(null)];
  const layout = useMemo(() => width && layOut(pages.periods, width), [pages.periods, width]);
  const heightAtTop = () => topEdge() - element.current.getBoundingClientRect().top;
  const jump = (to) => scrollBy(0, to - heightAtTop());

  useLayoutEffect(() => {
    // Not at once, because a change of the height from within the observer would call the observer again.
    const observer = new ResizeObserver(([{ contentRect }]) => requestAnimationFrame(() => setWidth(contentRect.width)));
    observer.observe(element.current);
    setWidth(element.current.getBoundingClientRect().width);
    return () => observer.disconnect();
  }, []);
  // The place is kept as a month and a share of it, so it survives new files, a turned phone and Back.
  useLayoutEffect(() => {
    if (!layout) return undefined;
    const own = place();
    const anchor = own.anchor && layout.sections.find(({ date }) => (date ?? "") <= (own.anchor.date ?? ""));
    if (anchor) jump(anchor.top + own.anchor.share * (anchor.bottom - anchor.top));
    function follow() {
      const now = heightAtTop();
      const { date, top, bottom } = sectionAt(layout, now);
      own.anchor = now > 0 && { date, share: (now - top) / (bottom - top) };
      setY(now);
    }
    follow();
    addEventListener("scroll", follow, { passive: true });
    return () => removeEventListener("scroll", follow);
  }, [layout]);

  const near = layout && y !== null ? between(layout, y - SPARE_SCREENS * innerHeight, y + (1 + SPARE_SCREENS) * innerHeight) : [];
  const [from, to] = [near[0]?.from, near.at(-1)?.to];
  useLayoutEffect(() => {
    if (from === undefined) return undefined;
    if (pages.at(from) || pages.at(to - 1)) return pages.want(from, to);
    const timer = setTimeout(() => pages.want(from, to), SETTLING_MS);
    return () => clearTimeout(timer);
  }, [from, to]);

  // The timeline follows the viewer, so that closing it shows the file that was seen last.
  const opened = state().in ? pages.indexOf({ collection: state().in, id: state().item }) : -1;
  useLayoutEffect(() => {
    const section = layout && layout.sections.findLast(({ start }) => start <= opened);
    const top = section && section.top + cornerOf(layout, section, opened).y;
    if (section && (top + layout.side < y || top > y + innerHeight - topEdge())) jump(top - innerHeight / 3);
  }, [opened]);

  const isLong = layout && layout.sections.length > 1 && layout.height > 1.5 * innerHeight;
  return html`<div ref=${element} class="timeline" style=${{ height: pixels(layout ? layout.height : 0) }}>
    ${isLong && html`<${Scrubber} layout=${layout} y=${y ?? 0} onJump=${jump} />`}
    ${near.map((section) => html`<${Month} key=${section.start} layout=${layout} section=${section} pages=${pages} isNamed=${layout.sections.length > 1} />`)}
  </div>`;
}

export function TimelineView() {
  const [drawn, setDrawn] = useState();
  const pages = useMemo(() => new TimelinePages({ ...scope(), filter: asFilter() ?? WITHOUT_CONTACTS }, () => setDrawn({})), []);
  useLayoutEffect(() => pages.refresh(), [filesStamp()]);
  useLayoutEffect(() => () => pages.close(), []);
  useSequence(pages, drawn);
  const nothing = html`<${Empty} title="No file matches" text="Nothing fits all the filters that you have chosen.">
    ${conditions().length > 0 && html`<${Link} class="button" to=${{ filter: "" }}>Remove the filters<//>`}
  <//>`;
  return html`<${Filters} />
    ${!conditions().length && html`<${Examples} />`}
    <div class="summary"><p role="status">${pages.periods && counted(pages.length, "file")}</p>${pages.length > 0 && html`<${SelectButton} />`}</div>
    ${!pages.periods ? html`<${Unloaded} load=${pages} />` : pages.length ? html`<${Months} pages=${pages} />` : nothing}`;
}
