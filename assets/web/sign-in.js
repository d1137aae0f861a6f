// Signing in, with a key or by a link, and signing out.

import { KEY_RULE, call, forgetKey, keepKey, key } from "./api.js";
import { Check, Field, Form, ask, html, useState } from "./ui.js";
import { destination, holder, noteDraft } from "./unsaved.js";

const HOLDER = "crossfind-holder";
const LEFT_BY_A_KEY = ["crossfind-uploads", "crossfind-places", HOLDER];

// The code is in the fragment, which a browser never sends, so that no log has it.
export const signInLink = (origin, code) => `${origin}/#sign-in=${code}`;

export const codeInLink = () => new URLSearchParams(location.hash.slice(1)).get("sign-in");

export const noteSignedIn = () => sessionStorage.setItem(HOLDER, holder());

// Loads the page again, which empties its memory. What an earlier key had open in this tab is not carried over.
function restart() {
  const isAnother = ![null, holder()].includes(sessionStorage.getItem(HOLDER));
  // This listener is the last, so it runs after those that save the tab's state.
  if (isAnother) addEventListener("pagehide", () => LEFT_BY_A_KEY.forEach((name) => sessionStorage.removeItem(name)));
  history.replaceState(null, "", isAnother ? "/" : `/${location.search}`);
  location.reload();
}

export async function signOut() {
  if (noteDraft.get() && !(await ask("Discard your note?", "The note that you began under Add has not been saved.", "Discard"))) return;
  for (const each of [noteDraft, destination]) each.set(null);
  forgetKey();
  restart();
}

const Frame = ({ title, children }) => html`<main class="gate"><img src="/static/icon.svg" alt="" /><h1>${title}</h1>${children}</main>`;

// `rescued` is the text of a form that was open when the key stopped working.
export function KeyForm({ rescued }) {
  const [wasRefused] = useState(Boolean(key()));
  function unlock(form) {
    keepKey(form.get("key"), form.has("remember"));
    restart();
  }
  return html`<${Frame} title="This server needs its key">
    <p>${wasRefused ? "That key was refused. Try another." : "Ask whoever runs the server for a key or a sign-in link. The main key is the value of --api-key."}</p>
    <${Form} onSubmit=${unlock} buttons=${html`<button class="primary">Unlock</button>`}>
      <${Field} label="API key"><input name="key" type="password" autocomplete="current-password" required ...${KEY_RULE} ref=${focus} /><//>
      <${Check} name="remember">Remember it on this device<//>
    <//>
    ${rescued && html`<${Field} label="You had not saved this. Copy it before you go on."><textarea readonly rows="6" value=${rescued} /><//>`}
  <//>`;
}

const focus = (input) => void input?.focus();

// The link works only once, so it waits for a press. A messenger that opens the link for a preview then does not use it up.
export function LinkForm() {
  async function claim() {
    keepKey((await call("/sign-in", { body: { code: codeInLink() } })).key, true);
    restart();
  }
  return html`<${Frame} title="Sign this device in">
    <p>This link works once. This device will then stay signed in until the server's owner revokes it.${key() && " It replaces the key that this browser has now."}</p>
    <${Form} onSubmit=${claim} buttons=${html`<button class="primary">Sign in</button>`} />
  <//>`;
}
