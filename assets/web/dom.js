// Small DOM helpers for both pages.

const ICONS = {
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13ZM15.5 15.5 20 20",
  picture: "M4 5h16v14H4ZM4 16l5-5 4 4 2.5-2.5L20 17M15.5 9h.01",
  microphone: "M12 3a3 3 0 0 0-3 3v5a3 3 0 0 0 6 0V6a3 3 0 0 0-3-3ZM6 11a6 6 0 0 0 12 0M12 17v4",
  folder: "M3 6h6l2 2h10v11H3Z",
  play: "M8 5v14l11-7Z",
  close: "M6 6l12 12M18 6 6 18",
};

export const byId = (id) => document.getElementById(id);

// Strings become text nodes, so stored text is never read as markup. Empty children are left out.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

export function drawn(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat());
  return made;
}

export const icon = (name) => drawn("svg", { viewBox: "0 0 24 24", "aria-hidden": true }, drawn("path", { d: ICONS[name] }));

export const button = (label, onclick, className = "") => element("button", { type: "button", className, onclick }, label);

export const closer = (ariaLabel, onclick) => Object.assign(button(icon("close"), onclick, "icon"), { ariaLabel });

export const empty = (title, text, ...more) =>
  element("section", { className: "empty" }, element("h2", {}, title), element("p", {}, text), ...more);

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function say(message, tone = "") {
  const status = byId("status");
  // A screen reader would announce an unchanged message again.
  if (status.textContent !== message) status.textContent = message;
  status.className = tone;
}

export const complain = (error) => say(error.message, "error");

// Replaces the children, and gives the focus back to the control that has the same label.
export function refill(parent, ...children) {
  const label = (control) => control.ariaLabel ?? control.textContent;
  const focused = parent.contains(document.activeElement) ? label(document.activeElement) : null;
  parent.replaceChildren(...children.flat().filter(Boolean));
  if (focused !== null) [...parent.querySelectorAll("a, button, input")].find((control) => label(control) === focused)?.focus({ preventScroll: true });
}

// Resolves to whether the user chose `action`.
export function ask(title, content, action) {
  const dialog = byId("question");
  const choices = [element("button", { autofocus: true }, action ? "Keep" : "Close")];
  if (action) choices.push(element("button", { value: "yes", className: "danger" }, action));
  dialog.replaceChildren(
    element("h2", { id: "question-title" }, title),
    content,
    element("form", { method: "dialog", className: "row" }, choices),
  );
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}
