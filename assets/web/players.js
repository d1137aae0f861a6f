// Plays recordings and videos, one at a time.

import { button, element, icon } from "./dom.js";

let stopCard = () => {};

export const clock = (seconds) => new Date(seconds * 1000).toISOString().slice(11, 19).replace(/^0(0:0?)?/, "");

export const playable = ({ media_url, media_type }) => media_url && ["audio", "video"].find((kind) => media_type?.startsWith(kind));

export const download = (url, name) => element("a", { href: url, download: name }, "Download");

export function player(hit, name, start) {
  stopCard();
  const kind = playable(hit);
  const media = element(kind, { src: `${hit.media_url}#t=${start}`, controls: true, preload: "metadata", playsInline: true, ariaLabel: `Play ${name}` });
  if (kind === "video" && hit.thumbnail_url) media.poster = hit.thumbnail_url;
  const offer = (why) => element("p", { className: "hint", role: "alert" }, `${why} `, download(hit.media_url, name), ` it, and go to ${clock(start)}.`);
  const box = element("div", { className: "player" }, media);
  media.onerror = () => box.replaceChildren(offer("This browser cannot play it."));
  media.onloadedmetadata = () => {
    if (kind === "video" && !media.videoWidth) box.append(offer("This browser cannot show its picture."));
  };
  return { box, media };
}

// A long list would hold more players than a browser allows, so a card makes its own only when it is asked to.
export function playButton(hit, name) {
  const start = hit.span?.start_s ?? 0;
  const control = button([icon("play"), `Play from ${clock(start)}`], () => {
    const { box, media } = player(hit, name, start);
    control.replaceWith(box);
    stopCard = () => {
      media.pause();
      box.replaceWith(control);
    };
    media.focus();
    media.play().catch(() => {}); // Its error event says why.
  }, "play");
  return Object.assign(control, { ariaLabel: `Play from ${clock(start)}: ${name}` });
}
