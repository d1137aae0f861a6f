// A request as a command for a shell.

import { key } from "./api.js";
import { Button, Copyable, ask, html } from "./ui.js";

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

export const CurlButton = ({ request }) =>
  html`<${Button} class="link" onClick=${() => ask("This search as a command", html`<${Copyable} text=${asCurl(request)} label="Copy" />`)}>Copy as curl<//>`;
