// The picture of an open file: a photo that takes swipes, or a page with the query's words marked on it.

import { call, route } from "./api.js";
import { nameOf } from "./hits.js";
import { useLoad } from "./loading.js";
import { densestMark } from "./marking.js";
import { checkServed } from "./players.js";
import { html, useLayoutEffect, useRef, useState } from "./ui.js";

const LEAST_SWIPE = 50;

export const largeUrl = (hit) => `${hit.thumbnail_url}&size=large`;

// Moves its content with the finger. A swipe sideways calls `onStep` with 1 or -1, and a swipe down calls `onClose`.
export function Swipeable({ onStep, onClose, children }) {
  const [start, [moved, setMoved]] = [useRef(null), useState(null)];
  const offset = (event) => ({ x: event.clientX - start.current.clientX, y: event.clientY - start.current.clientY });
  function forget() {
    start.current = null;
    setMoved(null);
  }
  // A second finger zooms, a zoomed picture is panned, and the foot of a video has its own controls.
  function begin(event) {
    const isOnControls = event.target.matches("video") && event.offsetY > event.target.clientHeight - 80;
    start.current = event.isPrimary && event.pointerType !== "mouse" && visualViewport.scale < 1.05 && !isOnControls ? event : null;
  }
  function end(event) {
    const { x = 0, y = 0 } = start.current ? offset(event) : {};
    forget();
    if (Math.abs(x) > Math.max(LEAST_SWIPE, Math.abs(y))) onStep(-Math.sign(x));
    else if (y > 2 * LEAST_SWIPE) onClose();
  }
  const translate = moved && (Math.abs(moved.x) > Math.abs(moved.y) ? `${moved.x}px 0` : `0 ${Math.max(0, moved.y)}px`);
  return html`<div class="swipeable ${useIsZoomed() ? "zoomed" : ""}" onPointerDown=${begin} onPointerMove=${(event) => start.current && setMoved(offset(event))} onPointerUp=${end} onPointerCancel=${forget}>
    <div style=${{ translate: translate ?? "" }}>${children}</div>
  </div>`;
}

function useIsZoomed() {
  const [isZoomed, setZoomed] = useState(false);
  useLayoutEffect(() => {
    const note = () => setZoomed(visualViewport.scale >= 1.05);
    visualViewport.addEventListener("resize", note);
    return () => visualViewport.removeEventListener("resize", note);
  }, []);
  return isZoomed;
}

// If the large picture cannot be had, this says why, and shows the tile, which needs no watched disk.
export function Photo({ hit, onLoad }) {
  const [fault, setFault] = useState("");
  const explain = () => checkServed(largeUrl(hit)).then(() => "This picture cannot be shown.", ({ message }) => message).then(setFault);
  if (!fault) return html`<img class="photo" src=${largeUrl(hit)} alt=${nameOf(hit)} draggable=${false} onError=${explain} onLoad=${onLoad} />`;
  return html`<div class="player"><img src="${hit.thumbnail_url}&size=tile" alt="" onError=${({ target }) => (target.hidden = true)} /><p role="alert">${fault}</p></div>`;
}

export function PagePicture({ hit, words }) {
  const [element, [isLoaded, setLoaded]] = [useRef(), useState(false)];
  const body = { id: hit.id, page: hit.span?.page, words: [...new Set(words)].filter(({ length }) => length <= 200).slice(0, 100) };
  const isWholePage = !hit.box && !hit.span?.picture;
  const { value: boxes = [] } = useLoad(JSON.stringify(body), async (signal) => (body.words.length && isWholePage ? (await call(route(hit.collection, "boxes"), { body, signal })).boxes : []));
  useLayoutEffect(() => void (isLoaded && densestMark(element.current)?.scrollIntoView({ block: "center" })), [isLoaded, boxes.length]);
  const percent = (share) => `${100 * share}%`;
  const mark = ([left, top, right, bottom]) => html`<mark style=${{ left: percent(left), top: percent(top), width: percent(right - left), height: percent(bottom - top) }} />`;
  return html`<div class="page-picture" ref=${element}><${Photo} hit=${hit} onLoad=${() => setLoaded(true)} />${isLoaded && boxes.map(mark)}</div>`;
}
