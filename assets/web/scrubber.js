// The strip beside the timeline that jumps to a year or a month.

import { shownDate } from "./dates.js";
import { sectionAt } from "./timeline-layout.js";
import { Icon, html, useState } from "./ui.js";

const LEAST_SHARE_BETWEEN_YEARS = 0.035;

export const monthName = ({ date }, month = "long") => (date ? shownDate(date, { month }) : "No date");

const yearOf = ({ date }) => date?.slice(0, 4);

function yearMarks({ sections, height }) {
  const marks = [];
  for (const [place, section] of sections.entries()) {
    const share = section.top / height;
    const isNew = section.date && yearOf(section) !== yearOf(sections[place - 1] ?? {});
    if (isNew && share - (marks.at(-1)?.share ?? -1) > LEAST_SHARE_BETWEEN_YEARS) marks.push({ year: yearOf(section), share });
  }
  return marks;
}

// The arrow keys go by a month, and Page Up and Page Down by a year.
function sectionFor(key, { sections }, now) {
  const [later, earlier] = [sections.filter(({ top }) => top > now.top), sections.filter(({ top }) => top < now.top)];
  const firstOfYear = (section) => section && sections.find((each) => yearOf(each) === yearOf(section));
  const targets = { ArrowDown: later[0], ArrowUp: earlier.at(-1), PageDown: later.find((each) => yearOf(each) !== yearOf(now)), PageUp: firstOfYear(earlier.at(-1)), Home: sections[0], End: sections.at(-1) };
  return Object.hasOwn(targets, key) && (targets[key] ?? now);
}

// `y` is the height in the timeline that is at the top of the screen, and `onJump` is given another.
export function Scrubber({ layout, y, onJump }) {
  const [[pointed, setPointed], [isHeld, setHeld]] = [useState(null), useState(false)];
  const now = sectionAt(layout, y + 1);
  function point(event) {
    const { top, height } = event.currentTarget.getBoundingClientRect();
    const share = Math.max(0, Math.min(1, (event.clientY - top) / height));
    setPointed(share);
    if (event.currentTarget.hasPointerCapture(event.pointerId)) onJump(share * layout.height);
  }
  function hold(event) {
    event.currentTarget.setPointerCapture(event.pointerId);
    setHeld(true);
    point(event);
  }
  function release() {
    setHeld(false);
    setPointed(null);
  }
  function press(event) {
    const target = sectionFor(event.key, layout, now);
    if (!target) return;
    event.preventDefault();
    onJump(target.top);
  }
  const at = (share) => ({ top: `${100 * share}%` });
  const share = Math.max(0, y) / layout.height;
  return html`<div
    class="scrubber ${isHeld ? "held" : ""}" role="slider" tabindex="0" aria-label="Jump to a date" aria-orientation="vertical"
    aria-valuemin="0" aria-valuemax=${layout.sections.length - 1} aria-valuenow=${layout.sections.length - 1 - layout.sections.indexOf(now)} aria-valuetext=${monthName(now)}
    onPointerDown=${hold} onPointerMove=${point} onPointerUp=${release} onPointerCancel=${release} onPointerLeave=${release} onKeyDown=${press}
  >
    ${yearMarks(layout).map((mark) => html`<span key=${mark.year} class="year" style=${at(mark.share)}>${mark.year}</span>`)}
    <span class="handle" style=${at(isHeld ? pointed : share)}><${Icon} name="scrub" /></span>
    <span class="month ${pointed === null ? "" : "pointed"}" style=${at(pointed ?? share)}>${monthName(pointed === null ? now : sectionAt(layout, pointed * layout.height))}</span>
  </div>`;
}
