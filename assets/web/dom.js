// Small DOM helpers for the schema viewer.

export const byId = (id) => document.getElementById(id);

// Strings become text nodes, so stored text is never read as markup. Empty children are left out.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

export function say(message, tone = "") {
  const status = byId("status");
  // A screen reader would announce an unchanged message again.
  if (status.textContent !== message) status.textContent = message;
  status.className = tone;
}
