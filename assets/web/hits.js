// Draws one hit.

import { element } from "./dom.js";

function clock(seconds) {
  const time = new Date(seconds * 1000).toISOString().slice(11, 19);
  return time.replace(/^(00:)?0?/, "");
}

function place(span) {
  if (span?.page) return `page ${span.page}`;
  if (span?.start_s != null) return `${clock(span.start_s)}–${clock(span.end_s)}`;
  return null;
}

function media(hit, name) {
  const { modality, media_url: original, thumbnail_url: thumbnail } = hit;
  if (original && (modality === "audio" || modality === "video")) {
    const start = hit.span?.start_s;
    const src = start ? `${original}#t=${start}` : original;
    const player = element(modality, { src, controls: true, preload: "metadata", ariaLabel: name });
    if (modality === "video" && thumbnail) player.poster = thumbnail;
    return player;
  }
  const src = thumbnail ?? (modality === "image" ? original : null);
  if (!src) return null;
  const picture = element("img", { src, alt: name });
  return original ? element("a", { href: original, target: "_blank", rel: "noopener" }, picture) : picture;
}

export function drawHit(hit) {
  const name = hit.title || hit.metadata?._file?.name || hit.id;
  const facts = [hit.collection, hit.modality, place(hit.span)].filter(Boolean).join(" · ");
  const card = element(
    "li",
    { className: "hit" },
    media(hit, name),
    element("h2", { dir: "auto", title: name }, name),
    hit.text && element("p", { dir: "auto" }, hit.text),
    element(
      "footer",
      {},
      element("span", {}, facts),
      element("span", { title: "Cosine similarity" }, hit.similarity?.toFixed(2).replace("-0.00", "0.00")),
    ),
  );
  Object.assign(card.dataset, { id: hit.id, modality: hit.modality });
  return card;
}
