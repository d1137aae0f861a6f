// A field for a new collection's name, which says what it takes before anything is sent.

import { element } from "./dom.js";

const RULE = "Use letters, digits, dots and dashes, with no spaces.";
const NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$/;

const suggestion = (name) => name.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[^A-Za-z0-9._]+/g, "-").replace(/^[._-]+|-+$/g, "").slice(0, 63);

// Gives the input, and the hint to put beside it.
export function nameField(id, properties) {
  const hint = element("p", { id: `${id}-hint`, className: "hint", ariaLive: "polite" });
  const input = element("input", { id, required: true, autocapitalize: "off", autocomplete: "off", ...properties });
  input.setAttribute("aria-describedby", hint.id);
  const check = () => {
    const isWrong = input.value !== "" && !NAME.test(input.value);
    hint.textContent = isWrong && suggestion(input.value) ? `${RULE} Try ${suggestion(input.value)}.` : RULE;
    hint.classList.toggle("error", isWrong);
    input.ariaInvalid = String(isWrong);
    input.setCustomValidity(isWrong ? hint.textContent : "");
  };
  input.addEventListener("input", check);
  check();
  return [input, hint];
}

// The same, offering the collections that there are.
export function collectionField(id, label, names, value) {
  const [input, hint] = nameField(id, { value });
  const list = element("datalist", { id: `${id}-choices` }, names.map((name) => new Option(name)));
  input.setAttribute("list", list.id);
  return [input, element("div", { className: "field" }, element("label", { htmlFor: id }, label), input, list, hint)];
}
