// A request as a command for a shell.

import { key } from "./api.js";
import { ask, element } from "./dom.js";

const LONGEST_INLINE = 1_000_000; // Characters of base64. Any recording fits, which has no file to name.

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function asCurl({ path, body, attachment }) {
  const curl = `curl ${quoted(location.origin + path)}${key() ? ' -H "Authorization: Bearer $CROSSFIND_API_KEY"' : ""}`;
  const json = quoted(JSON.stringify(body));
  if (!attachment) return `${curl} \\\n  -d ${json}`;
  // A file can be too long for an argument of curl, but not for one of the shell's own printf.
  const isInline = attachment.field === "audio" || attachment.data.length <= LONGEST_INLINE;
  const read = `'"$(base64 < ${quoted(attachment.name)} | tr -d '\\n')"'`;
  return `printf %s ${isInline ? json : json.replace(attachment.data, () => read)} |\n  ${curl} -d @-`;
}

export async function showCurl(request) {
  const command = asCurl(request);
  const isCopied = await navigator.clipboard?.writeText(command).then(() => true, () => false);
  ask(isCopied ? "Copied" : "Copy this", element("pre", { tabIndex: 0 }, command));
}
