// The search that the URL describes, as a request.

import { ApiError, call, key, route } from "./api.js";
import { attached } from "./attachments.js";
import { conditions } from "./filters.js";
import { inScope, state } from "./state.js";

export const PAGE = 24;

export const hasQuery = ({ q, like, with: token } = state()) => Boolean(q || like || token);

// The more kinds there are, the fewer of each, so that all are in sight.
function roomForEach() {
  const kinds = new Set(inScope().flatMap(({ modalities }) => Object.keys(modalities)));
  return [PAGE, PAGE, 8][kinds.size] ?? 4;
}

export function searchRequest(fields = {}) {
  const { collection, q, like, with: token, modality, mode, limit } = state();
  const attachment = attached.get(token);
  if (token && !attachment) {
    throw new ApiError("This search used a file or a recording, which a link does not carry. Attach it again.", 400);
  }
  let body = like ? { like } : { query: q };
  if (attachment?.field === "text") body.query = `${q}\n${attachment.data}`.trim();
  else if (attachment) body.query = { ...(q && { text: q }), [attachment.field]: attachment.data };
  body.mode = (!like && !attachment && mode) || "auto";
  if (conditions().length) body.filter = { $and: conditions() };
  // Words lie nearer to text than to pictures, so each kind gets room of its own.
  body = modality
    ? { ...body, modality, limit: Number(limit) || PAGE }
    : { ...body, per_modality: roomForEach(), limit: PAGE };
  return { path: collection ? route(collection, "search") : "/search", body: { ...body, ...fields }, attachment };
}

export const send = ({ path, body }, signal) => call(path, { body, signal });

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function asCurl({ path, body, attachment }) {
  const curl = `curl ${quoted(location.origin + path)}${key() ? ' -H "Authorization: Bearer $CROSSFIND_API_KEY"' : ""}`;
  const json = quoted(JSON.stringify(body));
  if (!attachment || attachment.field === "text") return `${curl} \\\n  -d ${json}`;
  // A file can be too long for an argument of curl.
  const read = `'"$(base64 < ${quoted(attachment.name)} | tr -d '\\n')"'`;
  return `printf %s ${json.replace(attachment.data, () => read)} |\n  ${curl} -d @-`;
}
