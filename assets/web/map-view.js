// A sample of the collection in two dimensions, with the query and its hits.

import { call, route } from "./api.js";
import { attached } from "./attachments.js";
import { line } from "./dimensions-view.js";
import { counted, drawn, element, empty } from "./dom.js";
import { asFilter } from "./filters.js";
import { KINDS, nameOf, opening, placeOf } from "./hits.js";
import { mean, minus, plane } from "./projection.js";
import { hasQuery, isAuto, searchRequest, send } from "./request.js";
import { timings } from "./search-view.js";
import { go, inScope, state } from "./state.js";

const SAMPLE = 600;
const MARGIN = 26;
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

function mark(point, radius) {
  const { x, y, rank } = point;
  if (point.isQuery) return drawn("path", { class: "asked", d: `M${x} ${y - 12}l12 12-12 12-12-12Z` }, drawn("title", {}, "The query"));
  const group = drawn(
    "g",
    { class: `point ${point.modality}${rank ? " found" : ""}` },
    drawn("title", {}, [nameOf(point), placeOf(point)].filter(Boolean).join(", ")),
    drawn("circle", { cx: x, cy: y, r: rank ? 11 : radius }),
    rank ? drawn("text", { x, y: y + 4 }, String(rank)) : [],
  );
  group.onclick = () => go(opening(point));
  return group;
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
    return drawn("text", { class: "name", x: onRight ? left : left + length, y: point.y + 4, "text-anchor": onRight ? "start" : "end" }, name);
  });
}

function chart(given) {
  const width = innerWidth < 760 ? innerWidth - 34 : 780;
  const height = Math.min(520, Math.round(width * 1.1));
  const points = positions(given, width, height);
  const query = points.find(({ isQuery }) => isQuery);
  const hits = points.filter(({ rank }) => rank);
  return drawn(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `A map of ${counted(points.length, "point")}; alike things lie close` },
    query ? hits.map(({ x, y }) => drawn("line", { x1: query.x, y1: query.y, x2: x, y2: y })) : [],
    points.toReversed().map((point) => mark(point, points.length > FEW ? 4 : 7)),
    labels(points.length > FEW ? points.filter(({ isQuery, rank }) => isQuery || rank) : points, width),
  );
}

export async function mapView(signal) {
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
  if (!sample.length) return { content: empty("Nothing to map", "Try another kind of hit, or fewer filters.") };

  const figure = element("div", { className: "card chart" }, chart(points));
  const align = element("input", { type: "checkbox", onchange: () => figure.replaceChildren(chart(align.checked ? aligned(points) : points)) });
  const present = Object.keys(KINDS).filter((modality) => sample.some((point) => point.modality === modality));
  const side = element(
    "section",
    { className: "card column" },
    element("h2", {}, reply ? "Hits" : "The map"),
    element("ul", { className: "legend" }, present.map((modality) => element("li", {}, element("i", { className: `dot ${modality}` }), KINDS[modality]))),
    reply ? element("ol", { className: "lines numbered" }, hits.map((hit) => line(hit))) : element("p", {}, "Alike things lie close. Choose a point to open it, or search to see where a query falls."),
    element("label", { className: "check" }, align, "Overlay the kinds, to compare subjects"),
  );
  return {
    content: element("div", { className: "map" }, figure, side),
    request,
    hits,
    status: `${sample.length.toLocaleString()} of ${counted(parts, "part")}, by principal components${reply ? `; ${timings(reply)}` : ""}`,
  };
}
