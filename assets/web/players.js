// Playing and downloading a file. A browser gives no reason when either fails, so the server is asked for its own.

import { request } from "./api.js";
import { clock } from "./dates.js";
import { fileName, nameOf } from "./hits.js";
import { attempt } from "./notices.js";
import { Button, html, useState } from "./ui.js";

export const playable = ({ media_url, media_type }) => media_url && ["audio", "video"].find((kind) => media_type?.startsWith(kind));

// Throws the server's error if it cannot give the file. An empty file has no first byte, and gets a 416.
export const checkServed = (url) => request(url, { headers: { Range: "bytes=0-0" }, cache: "no-store" }).catch((error) => error.status === 416 || Promise.reject(error));

export const saveUrl = (href, download) => Object.assign(document.createElement("a"), { href, download }).click();

export async function saveFile(hit) {
  await checkServed(hit.media_url);
  saveUrl(hit.media_url, fileName(hit) || nameOf(hit));
}

// `media` is a ref for the element, and `onTime` hears of each second that plays.
export function Player({ hit, start, media, onTime }) {
  // A link is signed anew every hour, and a new `src` would stop the playing.
  const [[src], [fault, setFault]] = [useState(`${hit.media_url}#t=${start}`), useState(null)];
  const kind = playable(hit);
  const offer = (why) => html`${why} <${Button} class="link" onClick=${() => attempt(() => saveFile(hit))}>Download it<//>, and go to ${clock(start)}.`;
  const failed = () => checkServed(hit.media_url).then(() => offer("This browser cannot play it."), ({ message }) => message).then((text) => setFault({ text }));
  const loaded = ({ target }) => kind === "video" && !target.videoWidth && setFault({ text: offer("This browser cannot show its picture."), hasSound: true });
  return html`<div class="player">
    ${(!fault || fault.hasSound) && html`<${kind}
      ref=${media} src=${src} controls preload="metadata" playsinline poster=${kind === "video" ? hit.thumbnail_url : null} aria-label="Play ${nameOf(hit)}"
      onError=${failed} onLoadedMetadata=${loaded} onTimeUpdate=${({ target }) => onTime(target.currentTime)}
    />`}
    ${fault && html`<p role="alert">${fault.text}</p>`}
  </div>`;
}
