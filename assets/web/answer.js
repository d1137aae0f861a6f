// The answer to a question, above the hits. Each of its citations opens the place that it names.

import { ApiError, request } from "./api.js";
import { MADE_UP_NAME, hasOwnName, identity, nameOf, opening } from "./hits.js";
import { narrowing, send } from "./request.js";
import { scope, state } from "./state.js";
import { Link, html, useEffect, useState } from "./ui.js";

const LONGEST_QUESTION = 2000;
const QUESTION_WORDS = "who|whose|what|when|where|why|how|which|wer|wann|warum|wie|wo|welche[rsn]?|quand|où|pourquoi|combien|quelle?s?|cuándo|dónde|cuánto|cuál|quién|quando|quanto|wanneer|hoeveel|когда|где|сколько";
const QUESTION = new RegExp(`[?？؟]$|^¿|^(?:${QUESTION_WORDS})(?:'s|’s)?(?!\\sto\\s)(?:\\s+\\S+){2}`, "iu");

export const isQuestion = ({ q, like, with: token } = state()) => !like && !token && q.length <= LONGEST_QUESTION && QUESTION.test(q);

// The hits that the last answer was made from. The viewer takes the words to mark from them.
export const cited = { hits: [] };

// EventSource can send neither a body nor a key, so the server-sent events are read here.
async function* eventsOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let held = "", piece; !(piece = await reader.read()).done; ) {
    const events = (held + piece.value).split("\n\n");
    held = events.pop();
    yield* events.map((event) => /^event: (.*)\ndata: ([^]*)$/.exec(event)).map(([, name, data]) => [name, JSON.parse(data)]);
  }
}

async function listen(signal, onChange) {
  const reply = await send({ path: "/ask", body: { question: state().q, ...scope(), ...narrowing(), stream: true } }, signal, request);
  let now;
  for await (const [name, data] of eventsOf(reply)) {
    now = name === "text" ? { ...now, answer: now.answer + data.text } : { ...now, ...data, isDone: name !== "hits" };
    cited.hits = now.hits;
    onChange(now);
  }
  if (!now?.isDone) throw new ApiError("The connection broke before the answer was complete.");
}

// The server's label has no name for an item that has neither a title nor a file, and a made-up one for an event or a contact.
function named(citation, hits) {
  const hit = hits.find((each) => identity(each) === identity(citation));
  if (!hit || hasOwnName(hit)) return citation;
  const rest = citation.source.split(", ").filter((piece) => !MADE_UP_NAME.test(piece));
  return { ...citation, source: [!hit.title && nameOf(hit), ...rest].filter(Boolean).join(", ") };
}

// The last answer is kept, so that Back does not ask the language model again.
let last = {};

export function Answer({ id }) {
  const [reply, setReply] = useState(last.id === id ? last.reply : null);
  useEffect(() => {
    if (reply) return undefined;
    const asking = new AbortController();
    const show = (now) => {
      last = now.isDone ? { id, reply: now } : {};
      setReply(now);
    };
    listen(asking.signal, show).catch(({ message }) => asking.signal.aborted || setReply((now) => ({ ...now, error: { message }, isDone: true })));
    return () => asking.abort();
  }, []);
  if (!reply || reply.kind === "nothing") return null;
  const { answer = "", kind, error, isDone } = reply;
  const citations = (reply.citations ?? []).map((citation) => named(citation, reply.hits));
  // Quotations begin with a paragraph that says what they are. The page says that itself.
  const text = kind === "quotations" ? answer.split("\n\n").slice(1).join("\n") : answer;
  const mark = (piece) => {
    const citation = citations.find(({ n }) => `[${n}]` === piece);
    return citation ? html`<${Link} class="citation" to=${opening(citation)} aria-label="Source ${citation.n}: ${citation.source}">${citation.n}<//>` : piece;
  };
  const source = (citation) => html`<li><${Link} to=${opening(citation)}><span class="citation">${citation.n}</span> <span>${citation.source}</span><//></li>`;
  return html`<section class="answer" aria-label="Answer" aria-busy=${!isDone}>
    <h2>${kind === "quotations" ? "From your files" : "Answer"}</h2>
    <p aria-live="polite">${text.split(/(\[\d+\])/).map(mark)}${!isDone && html`<progress aria-label="Answering" />`}</p>
    ${error && html`<p class="error" role="alert">${error.message}</p>`}
    ${citations.length > 0 && html`<ol aria-label="Sources">${citations.map(source)}</ol>`}
    ${isDone && answer && html`<small>${kind === "quotations" ? "These are quotations, because no language model is set." : "A language model wrote this. Open the sources when the answer matters."}</small>`}
  </section>`;
}
