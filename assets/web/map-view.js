// A sample of the collection in two dimensions, with the query and its hits.

import { call, route } from "./api.js";
import { attached } from "./attachments.js";
import { CurlButton } from "./curl.js";
import { line } from "./dimensions-view.js";
import { asFilter } from "./filters.js";
import { MODALITIES, nameOf, opening, placeOf } from "./hits.js";
import { Unloaded, useLoad } from "./loading.js";
import { mean, minus, plane } from "./projection.js";
import { hasQuery, isAuto, searchRequest, send } from "./request.js";
import { timings } from "./search-view.js";
import { go, inScope, listId, state } from "./state.js";
import { Check, Empty, counted, html, useMemo, useState } from "./ui.js";

const SAMPLE = 600;
const MARGIN = 26;
const HIT_RADIUS = 11;
const FEW = 40; // So few points have room for their names.

// Each modality keeps to a region of its own. Moving their centres together leaves what the things are about.
function aligned(points) {
  const groups = Map.groupBy(points, (point) => point.modality);
  const centres = new Map([...groups].map(([kind, members]) => [kind, mean(members.map(({ vector }) => vector))]));
  return points.map((point) => ({ ...point, vector: minus(point.vector, centres.get(point.modality)) }));
}

function positions(points, width, height) {
  const flat = points.map(({ vector }) => vector).map(plane(points.map(({ vector }) => vector)));
  const [xs, ys] = [width, height].map((extent, axis) => {
    const values = flat.map((position) => position[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return values.map((value) => MARGIN + (extent - 2 * MARGIN) * (high - low > 1e-6 ? (value - low) / (high - low) : 0.5));
  });
  return points.map((point, place) => ({ ...point, x: xs[place], y: ys[place] }));
}

// Hits that would cover each other are moved apart, the better one staying, so that each can be clicked.
function spread(points, width, height) {
  const taken = [];
  const isFree = ({ x, y }) => x > HIT_RADIUS && y > HIT_RADIUS && x < width - HIT_RADIUS && y < height - HIT_RADIUS && taken.every((other) => Math.hypot(other.x - x, other.y - y) > 2 * HIT_RADIUS + 2);
  return points.map((point) => {
    if (!point.rank && !point.isQuery) return point;
    let moved = point;
    for (let turn = 1; !isFree(moved) && turn < 500; turn++) moved = { ...point, x: point.x + turn * Math.cos(turn), y: point.y + turn * Math.sin(turn) };
    taken.push(moved);
    return moved;
  });
}

function mark(point, radius) {
  const { x, y, rank } = point;
  if (point.isQuery) return html`<path class="asked" d="M${x} ${y - 12}l12 12-12 12-12-12Z"><title>The query</title></path>`;
  return html`<g class="point ${point.modality} ${rank ? "found" : ""} ${point.weak ? "weak" : ""}" onClick=${() => go(opening(point))}>
    <title>${[nameOf(point), placeOf(point), point.weak && "weak match"].filter(Boolean).join(", ")}</title>
    <circle cx=${x} cy=${y} r=${rank ? HIT_RADIUS : radius} />${rank && html`<text x=${x} y=${y + 4}>${rank}</text>`}
  </g>`;
}

// Names go where they cover neither a point nor another name.
function labels(points, width) {
  const taken = points.map(({ x, y }) => ({ left: x - 11, right: x + 11, y }));
  return points.flatMap((point) => {
    const name = point.isQuery ? "The query" : nameOf(point).slice(0, 22);
    const length = name.length * (/[\u3000-\uffff]/.test(name) ? 12 : 6.5);
    const isFree = (left) =>
      left > 0 && left + length < width && taken.every((box) => Math.abs(box.y - point.y) > 14 || box.right < left || box.left > left + length);
    const left = [point.x + 15, point.x - 15 - length].find(isFree);
    if (left === undefined) return [];
    taken.push({ left, right: left + length, y: point.y });
    const onRight = left > point.x;
    return html`<text class="name" x=${onRight ? left : left + length} y=${point.y + 4} text-anchor=${onRight ? "start" : "end"}>${name}</text>`;
  });
}

function chart(given) {
  const width = innerWidth < 760 ? innerWidth - 34 : 780;
  const height = Math.min(520, Math.round(width * 1.1));
  const points = spread(positions(given, width, height), width, height);
  const query = points.find(({ isQuery }) => isQuery);
  const hits = points.filter(({ rank }) => rank);
  return html`<svg viewBox="0 0 ${width} ${height}" role="img" aria-label="A map of ${counted(points.length, "point")}; alike things lie close">
    ${query && hits.map(({ x, y }) => html`<line x1=${query.x} y1=${query.y} x2=${x} y2=${y} />`)}
    ${points.toReversed().map((point) => mark(point, points.length > FEW ? 4 : 7))}
    ${labels(points.length > FEW ? points.filter(({ isQuery, rank }) => isQuery || rank) : points, width)}
  </svg>`;
}

async function fetchPoints(signal) {
  const collections = inScope().filter(({ parts }) => parts);
  const parts = collections.reduce((sum, collection) => sum + collection.parts, 0);
  const narrowing = { modality: state().modality || null, filter: asFilter() };
  const samples = await Promise.all(
    collections.map(({ name, parts: own }) => call(route(name, "sample"), { body: { ...narrowing, limit: Math.ceil((SAMPLE * own) / parts) }, signal })),
  );
  const request = hasQuery() ? searchRequest({ include_vectors: true, limit: 8, ...(isAuto() && { min_relevance: 0 }) }) : null;
  const reply = request && (await send(request, signal));
  const hits = reply?.results.filter(({ vector }) => vector).map((hit, place) => ({ ...hit, rank: place + 1 })) ?? [];
  const isHit = (point) => hits.some((hit) => ["collection", "id", "part"].every((field) => hit[field] === point[field]));
  const sample = samples.flatMap(({ results }) => results);
  const kind = attached.get(state().with)?.field.replace("file", "text") ?? sample.find(({ id }) => id === state().like)?.modality ?? "text";
  const query = reply?.vector ? [{ isQuery: true, vector: reply.vector, modality: kind }] : [];
  const points = [...query, ...hits, ...sample.filter((point) => !isHit(point))].map((point) => ({ ...point, vector: point.vector.slice(0, 256) }));
  return { points, sample, hits, request, reply, parts };
}

export default function MapView() {
  const [load, [isAligned, setAligned]] = [useLoad(listId(), fetchPoints), useState(false)];
  const { points, sample, hits, request, reply, parts } = load.value ?? {};
  const figure = useMemo(() => sample?.length > 0 && chart(isAligned ? aligned(points) : points), [points, isAligned]);
  if (!load.value) return html`<${Unloaded} load=${load} />`;
  if (!sample.length) return html`<${Empty} title="Nothing to map" text="Try fewer filters." />`;
  const present = Object.keys(MODALITIES).filter((modality) => sample.some((point) => point.modality === modality));
  return html`<div class="summary">
      <p role="status">${sample.length.toLocaleString()} of ${counted(parts, "part")}, by principal components${reply && `; ${timings(reply)}`}</p>
      ${request && html`<${CurlButton} request=${request} />`}
    </div>
    <div class="map">
      <div class="card chart">${figure}</div>
      <section class="card column">
        <h2>${reply ? "Hits" : "The map"}</h2>
        <ul class="legend">${present.map((modality) => html`<li><i class="dot ${modality}" />${MODALITIES[modality]}</li>`)}</ul>
        ${reply ? html`<ol class="lines numbered">${hits.map((hit) => line(hit, hit.weak && "weak"))}</ol>` : html`<p>Alike things lie close. Choose a point to open it, or search to see where a query falls.</p>`}
        <${Check} checked=${isAligned} onChange=${() => setAligned(!isAligned)}>Overlay the kinds, to compare subjects<//>
      </section>
    </div>`;
}
