// A field for a collection's name, which says what it takes before anything is sent.

import { html, useId, useLayoutEffect, useRef, useState } from "./ui.js";

const RULE = "Use letters, digits, dots and dashes, with no spaces.";
const NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$/;

const suggestion = (name) => name.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[^A-Za-z0-9._]+/g, "-").replace(/^[._-]+|-+$/g, "").slice(0, 63);

// `choices` are the names to offer. `onValid` hears of each name that is allowed.
export function CollectionField({ label, initial = "", choices = [], onValid, id }) {
  const [own, input, [value, setValue]] = [useId(), useRef(), useState(initial)];
  const isWrong = value !== "" && !NAME.test(value);
  const hint = isWrong && suggestion(value) ? `${RULE} Try ${suggestion(value)}.` : RULE;
  useLayoutEffect(() => input.current.setCustomValidity(isWrong ? hint : ""));
  function type({ target }) {
    setValue(target.value);
    if (NAME.test(target.value)) onValid?.(target.value);
  }
  return html`<div class="field">
    <label for=${id ?? own}>${label}</label>
    <input id=${id ?? own} ref=${input} name="collection" list="${own}-choices" required autocapitalize="off" autocomplete="off" aria-invalid=${isWrong} aria-describedby="${own}-hint" value=${value} onInput=${type} />
    <datalist id="${own}-choices">${choices.map((name) => html`<option value=${name} />`)}</datalist>
    <small id="${own}-hint" class=${isWrong ? "error" : ""} aria-live="polite">${hint}</small>
  </div>`;
}
