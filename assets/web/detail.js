// One hit in full, with the parts around it.

import { ApiError, call, route } from "./api.js";
import { ask, button, byId, closer, counted, element } from "./dom.js";
import { flattened } from "./filters.js";
import { moreLike, nameOf, placeOf, player, scoreOf, statusOf } from "./hits.js";
import { marked } from "./marking.js";
import { follow, go, known, state } from "./state.js";

const AROUND = 2;

const close = () => go({});

const frame = (title, ...content) =>
  byId("detail").replaceChildren(
    element("div", { className: "summary" }, element("h2", { id: "detail-title" }, title), closer("Close", close)),
    ...content.filter(Boolean),
  );

function stage(hit) {
  const playing = player(hit, hit.media_type?.split("/")[0]);
  const src = `${hit.thumbnail_url}&size=large`;
  const picture = hit.thumbnail_url && element("a", { href: src, target: "_blank" }, element("img", { src, alt: `${nameOf(hit)}, enlarged` }));
  return (playing || picture) && element("div", { className: "stage" }, playing || picture);
}

function neighbour(part, chosen) {
  const isChosen = part.part === chosen.part;
  const place = isChosen ? placeOf(part) : follow(element("a", {}, placeOf(part)), { in: chosen.collection, item: chosen.id, part: part.part });
  const frameOfVideo = part.modality === "video" && part.thumbnail_url && element("img", { src: part.thumbnail_url, alt: "" });
  return element(
    "li",
    { ariaCurrent: String(isChosen) },
    part.span && element("h3", {}, place),
    frameOfVideo,
    part.text && element("p", {}, marked(part.text, state().q)),
  );
}

async function remove(hit) {
  if (!(await ask(`Delete “${nameOf(hit)}”?`, element("p", {}, `It will be gone from ${hit.collection}. This cannot be undone.`), "Delete"))) return;
  await call(route(hit.collection, "delete"), { body: { ids: [hit.id] } });
  go({}, { afresh: true });
}

function show(hit, found) {
  const facts = [
    found && ["similarity", scoreOf(found)],
    ["collection", hit.collection],
    ["id", hit.id],
    hit.part_count > 1 && ["length", counted(hit.part_count, "part")],
    ...flattened(hit.metadata),
  ].filter(Boolean);
  const rows = facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, typeof value === "string" ? value : JSON.stringify(value))]);
  const parts = hit.parts.filter((part) => part.text || part.span).map((part) => neighbour(part, hit));
  const actions = [
    moreLike(hit),
    hit.media_url && element("a", { href: hit.media_url, download: nameOf({ ...hit, title: null }) }, "Download"),
    known.mayWrite && button("Delete", () => remove(hit).catch((error) => frame("It was not deleted", element("p", {}, error.message))), "link danger"),
  ];
  frame(
    nameOf(hit),
    element("div", { className: "row actions" }, actions),
    statusOf(hit),
    stage(hit),
    parts.length && element("ol", { className: "parts" }, parts),
    element("dl", { className: "metadata" }, rows),
  );
}

export async function showDetail(hits) {
  const { in: collection, item: id, part: number } = state();
  const [dialog, opened, part] = [byId("detail"), location.search, Number(number) || 0];
  if (!collection) {
    dialog.close();
    return dialog.replaceChildren(); // This also stops its player.
  }
  try {
    const reply = await call(route(collection, "get"), { body: { ids: [id], parts: [part - AROUND, part + AROUND], include_text: false } });
    if (location.search !== opened) return;
    const [item] = reply.items;
    if (!item) throw new ApiError("It has been deleted.");
    const found = hits.find((hit) => hit.collection === collection && hit.id === id && hit.part === part);
    show({ ...item, ...item.parts.find((each) => each.part === part), collection }, found);
  } catch (error) {
    frame("This item cannot be shown", element("p", {}, error.message));
  }
  dialog.oncancel = close;
  if (dialog.open) dialog.querySelector("button").focus();
  else dialog.showModal();
  if (!dialog.querySelector(".stage")) dialog.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}
