// The search that the URL describes, as a request.

import { ApiError, call, route } from "./api.js";
import { attached } from "./attachments.js";
import { asFilter } from "./filters.js";
import { state } from "./state.js";
import { ignoredKinds } from "./understood.js";

export const PAGE = 30;
const STRONG = 0.5;

export const hasQuery = ({ q, like, with: token } = state()) => Boolean(q || like || token);

export const isAuto = ({ like, with: token, mode } = state()) => Boolean(like || token || !mode || mode === "auto");

function source({ q, like, like_in, like_part }, attachment) {
  if (like) return { like: { id: like, ...(like_in && { collection: like_in }), ...(like_part && { part: Number(like_part) }) } };
  if (attachment?.field === "file") return { ...(q && { query: q }), filename: attachment.name, file: attachment.data };
  return { query: attachment ? { ...(q && { text: q }), [attachment.field]: attachment.data } : q };
}

// The fields that a search and a question have in common.
export const narrowing = () => ({
  ...(ignoredKinds().length && { ignore: ignoredKinds() }),
  time_zone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  ...(asFilter() && { filter: asFilter() }),
});

export function searchRequest(fields = {}) {
  const { collection, with: token, modality, mode } = state();
  const attachment = attached.get(token);
  if (token && !attachment) {
    throw new ApiError("This search used a file or a recording, which a link does not carry. Attach it again, or type a query.", 400);
  }
  const body = {
    ...source(state(), attachment),
    mode: isAuto() ? "auto" : mode,
    ...(isAuto() && { min_relevance: STRONG }),
    operators: true,
    ...narrowing(),
    ...(modality && { modality }),
    per_item: 1,
    limit: PAGE,
  };
  Object.assign(body, fields);
  if (body.file && body.mode === "vector") delete body.query; // Words go with a file only as keywords.
  return { path: collection ? route(collection, "search") : "/search", body, attachment };
}

export async function send({ path, body }, signal, sender = call) {
  try {
    return await sender(path, { body, signal });
  } catch (error) {
    if (error.content?.error?.param !== "time_zone") throw error;
    // A browser may name a zone that the server does not know, such as Etc/Unknown. The server's own zone is then used.
    delete body.time_zone;
    return sender(path, { body, signal });
  }
}
