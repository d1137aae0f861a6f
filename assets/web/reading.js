// An item's words, in its dialog: the hit's own first, or a transcript whose lines seek.

import { button, element } from "./dom.js";
import { placeOf } from "./hits.js";
import { withWords } from "./marking.js";
import { clock } from "./players.js";
import { follow } from "./state.js";

const SOURCES = { ocr: "Recognised text", speech: "Transcript", user: "Corrected text" };

const unitOf = ({ span }) => span?.page ?? span?.slide;

// Whether the part has the words of a slide or a screen in a video.
export const isScreen = ({ span, text_source }) => text_source === "ocr" && span?.start_s !== undefined;

// Passages overlap, and a scan's words are stored twice.
function joined(texts) {
  return texts.reduce((all, text) => {
    if (all.includes(text)) return all;
    let at = all.indexOf(text.slice(0, 8), all.length - text.length);
    while (at >= 0 && !text.startsWith(all.slice(at))) at = all.indexOf(text.slice(0, 8), at + 1);
    return at < 0 ? `${all}\n\n${text}` : all.slice(0, at) + text;
  }, "").trim();
}

// All the parts of the hit's page, slide or picture; or its passage and the next two.
export function partsShown(item, chosen) {
  if (chosen.span?.picture) return item.parts.filter(({ span }) => span?.picture === chosen.span.picture);
  if (isScreen(chosen)) return item.parts.filter((part) => isScreen(part) && part.span.start_s === chosen.span.start_s);
  if (unitOf(chosen) !== undefined) return item.parts.filter((part) => unitOf(part) === unitOf(chosen));
  return item.modality === "image" ? item.parts : item.parts.filter(({ part }) => part >= chosen.part && part <= chosen.part + 2);
}

export const textOf = (parts) => joined(parts.map(({ text }) => text).filter(Boolean));

export function passage(item, chosen, words) {
  const parts = partsShown(item, chosen);
  const [before, after] = [item.parts.findLast(({ part }) => part < parts[0]?.part), item.parts.find(({ part }) => part > parts.at(-1)?.part)];
  // The words of scans are repeated after the last page, and are no pages of their own.
  const isInOrder = (part, sign) => part && !((unitOf(part) - unitOf(chosen)) * sign < 0);
  const step = (part, sign, label) => isInOrder(part, sign) && follow(element("a", {}, label), { in: item.collection, item: item.id, part: part.part });
  const title = [placeOf(chosen), SOURCES[parts.find((part) => part.text_source)?.text_source]].filter(Boolean).join(" · ");
  const steps = [step(before, -1, "Previous"), step(after, 1, "Next")].filter(Boolean);
  const text = textOf(parts);
  return (text || steps.length > 0) && element(
    "section",
    { className: "reading" },
    (title || steps.length > 0) && element("div", { className: "summary" }, element(title ? "h3" : "span", {}, title), element("div", { className: "row" }, steps)),
    text && element("p", {}, withWords(text, words)),
  );
}

export function transcript(segments, media, start, words) {
  const lines = segments.map(({ start_s, text }) =>
    button([element("time", {}, clock(start_s)), element("span", {}, withWords(text, words))], () => {
      if (!media) return;
      media.currentTime = start_s;
      media.play().catch(() => {}); // Its error event says why.
    }),
  );
  let current;
  const mark = (seconds) => {
    current?.removeAttribute("aria-current");
    current = lines[segments.findIndex(({ end_s }) => end_s > seconds)];
    current?.setAttribute("aria-current", "true");
  };
  mark(start);
  media?.addEventListener("timeupdate", () => mark(media.currentTime));
  return element("section", { className: "reading" }, element("h3", {}, "Transcript"), element("ol", { className: "transcript" }, lines.map((line) => element("li", {}, line))));
}
