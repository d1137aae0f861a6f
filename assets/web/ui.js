// The small components that all the views are made of. Preact draws them, and htm gives it templates with no build step.
// A string in a template always becomes a text node or an attribute's value, so stored text is never read as markup.

import { address, go, redraw } from "./state.js";
import { useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export { useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from "./vendor/hooks.js";

export const html = htm.bind(h);

const ICONS = {
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13ZM15.5 15.5 20 20",
  picture: "M4 5h16v14H4ZM4 16l5-5 4 4 2.5-2.5L20 17M15.5 9h.01",
  microphone: "M12 3a3 3 0 0 0-3 3v5a3 3 0 0 0 6 0V6a3 3 0 0 0-3-3ZM6 11a6 6 0 0 0 12 0M12 17v4",
  folder: "M3 6h6l2 2h10v11H3Z",
  play: "M8 5v14l11-7Z",
  pause: "M9 5v14M15 5v14",
  close: "M6 6l12 12M18 6 6 18",
  grid: "M4 4h7v7H4ZM13 4h7v7h-7ZM4 13h7v7H4ZM13 13h7v7h-7Z",
  add: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18ZM12 8v8M8 12h8",
  activity: "M3 12h4l3-7 4 14 3-7h4",
  device: "M7 3h10v18H7ZM11 18h2",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  edit: "M4 20l1-5L16 4l4 4L9 19ZM14 6l4 4",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  info: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18ZM12 11v5M12 8h.01",
  tag: "M4 4h7l9 9-7 7-9-9ZM8.5 8.5h.01",
  calendar: "M4 6h16v14H4ZM4 10h16M8 3v4M16 3v4",
  left: "M15 5l-7 7 7 7",
  right: "M9 5l7 7-7 7",
  scrub: "M8 9l4-4 4 4M8 15l4 4 4-4",
  sliders: "M4 7h9M19 7h1M4 17h1M11 17h9M16 4.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5ZM8 14.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5Z",
  stack: "M8 8h12v12H8ZM4 16V4h12",
  document: "M6 3h8l5 5v13H6ZM14 3v5h5M9 13h7M9 17h5",
  mail: "M3 6h18v13H3ZM3 7l9 7 9-7",
  chat: "M4 5h16v11H10l-4 4v-4H4Z",
  table: "M4 5h16v14H4ZM4 10h16M4 14.5h16M10 5v14",
  code: "M9 7l-5 5 5 5M15 7l5 5-5 5",
  sound: "M4 10v4M8 7v10M12 4v16M16 8v8M20 11v2",
  person: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8ZM4 21c1-7 15-7 16 0",
  place: "M12 21c-9-9-7-18 0-18s9 9 0 18ZM12 7.5a2 2 0 1 0 0 4 2 2 0 0 0 0-4Z",
};

export const Icon = ({ name }) => html`<svg class="symbol" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;

export const Button = ({ children, ...rest }) => html`<button type="button" ...${rest}>${children}</button>`;

export const IconButton = ({ icon, label, class: more = "", ...rest }) =>
  html`<button type="button" class="icon ${more}" aria-label=${label} title=${label} ...${rest}><${Icon} name=${icon} /></button>`;

// A real link, which also opens in a new tab. `to` has the changes to the URL's state. `onClick` may prevent the move.
export function Link({ to, children, onClick, ...rest }) {
  function follow(event) {
    onClick?.(event);
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(to);
  }
  return html`<a href=${address(to)} onClick=${follow} ...${rest}>${children}</a>`;
}

export const Empty = ({ title, text, children }) => html`<section class="empty"><h2>${title}</h2>${text && html`<p>${text}</p>`}${children}</section>`;

export const Waiting = ({ label = "Loading" }) => html`<p class="waiting"><progress aria-label=${label} /></p>`;

export const Field = ({ label, hint, children }) => html`<label class="field"><span>${label}</span>${children}${hint && html`<small>${hint}</small>`}</label>`;

export const Check = ({ children, ...rest }) => html`<label class="check"><input type="checkbox" ...${rest} />${children}</label>`;

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

// `onSubmit` gets the form's data and the pressed button's value. The form is never sent twice at once, and shows any error.
export function Form({ onSubmit, class: more = "stack", children, buttons, ...rest }) {
  const [[error, setError], [isBusy, setBusy], isSending] = [useState(""), useState(false), useRef(false)];
  async function submit(event) {
    event.preventDefault();
    if (isSending.current) return;
    isSending.current = true;
    setBusy(true);
    setError("");
    try {
      await onSubmit(new FormData(event.target), event.submitter?.value, event.target);
    } catch ({ message }) {
      setError(message);
    }
    isSending.current = false;
    setBusy(false);
  }
  const alert = html`<p key=${error} class="error" role="alert" ref=${reveal}>${error}</p>`;
  return html`<form class=${more} aria-busy=${isBusy} onSubmit=${submit} ...${rest}>${children}${error && alert}<div class="row">${buttons}</div></form>`;
}

const reveal = (element) => void element?.scrollIntoView({ block: "nearest" });

// A modal dialog, which is open for as long as it is drawn. Escape and a phone's back gesture call `onCancel`.
export function Modal({ onCancel, onKeyDown, children, ...rest }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    const [opener, element] = [document.activeElement, dialog.current];
    element.showModal();
    return () => {
      element.onclose = null;
      element.close();
      opener?.focus({ preventScroll: true });
    };
  }, []);
  // A browser closes a dialog at a second gesture whatever the page says, so the dialog is opened again.
  useLayoutEffect(() => void (dialog.current.onclose = ({ target }) => target.showModal()), []);
  function cancel(event) {
    event.preventDefault();
    event.stopPropagation();
    onCancel();
  }
  const pressed = (event) => (event.key === "Escape" ? cancel(event) : onKeyDown?.(event));
  return html`<dialog ref=${dialog} onKeyDown=${pressed} onCancel=${(event) => event.target === dialog.current && cancel(event)} ...${rest}>${children}</dialog>`;
}

// A small dialog with a title. On a phone it rises from the foot of the screen.
export function Sheet({ title, onClose, closesOutside = false, children, ...rest }) {
  const clicked = (event) => closesOutside && event.target === event.currentTarget && event.detail === 1 && onClose();
  return html`<${Modal} class="sheet" aria-label=${title} onCancel=${onClose} onClick=${clicked} ...${rest}>
    <div class="stack"><h2>${title}</h2>${children}<${IconButton} class="corner" icon="close" label="Close" onClick=${onClose} /></div>
  <//>`;
}

let question = null;

// Resolves to whether the user chose `action`. With no action, it only informs.
export function ask(title, content, action, refusal = "Keep") {
  question?.resolve(false);
  return new Promise((resolve) => {
    question = { title, content, action, refusal, resolve };
    redraw();
  });
}

export function Question() {
  if (!question) return null;
  const { title, content, action, refusal, resolve } = question;
  function answer(isYes) {
    question = null;
    redraw();
    resolve(isYes);
  }
  return html`<${Sheet} key=${title} id="question" title=${title} onClose=${() => answer(false)}>
    ${typeof content === "string" ? html`<p>${content}</p>` : content}
    ${action && html`<div class="row"><${Button} autofocus onClick=${() => answer(false)}>${refusal}<//><${Button} class="danger" onClick=${() => answer(true)}>${action}<//></div>`}
  <//>`;
}

export function Copyable({ text, label }) {
  const [shown, [isCopied, setCopied]] = [useRef(), useState(false)];
  async function copy() {
    getSelection().selectAllChildren(shown.current);
    // Over plain HTTP there is no clipboard API, and only the older command works.
    setCopied((await navigator.clipboard?.writeText(text).then(() => true, () => false)) || document.execCommand("copy"));
  }
  return html`<div class="copyable"><pre ref=${shown} tabindex="0">${text}</pre><${Button} onClick=${copy}>${isCopied ? "Copied" : label}<//></div>`;
}
