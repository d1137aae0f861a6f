// Keeps typed text from being lost: the page asks before it leaves a changed form, and a note is kept as a draft.

import { key } from "./api.js";
import { page } from "./state.js";
import { ask, useLayoutEffect, useRef } from "./ui.js";

const forms = new Set();

export const unsavedText = () => [...forms].map(({ current }) => current).filter(Boolean).join("\n\n");

// `text` is what would be lost if the component went away, or "" if nothing would be.
export function useUnsaved(text) {
  const own = useRef();
  own.current = text;
  useLayoutEffect(() => {
    forms.add(own);
    return () => forms.delete(own);
  }, []);
}

export async function mayLeave() {
  if (unsavedText() && !(await ask("Discard your changes?", "They have not been saved.", "Discard"))) return false;
  for (const form of forms) form.current = "";
  return true;
}

Object.assign(page, { hasUnsaved: () => Boolean(unsavedText()), mayLeave });
addEventListener("beforeunload", (event) => unsavedText() && event.preventDefault());

// FNV-1a. It only tells things apart, and crypto.subtle is missing over plain HTTP.
export const checksum = (bytes) => bytes.reduce((sum, byte) => Math.imul(sum ^ byte, 0x01000193) >>> 0, 0x811c9dc5);

// Tells keys apart. It is too short to give a key away.
export const holder = () => String(checksum(new TextEncoder().encode(key() ?? "")) >>> 12);

// A value that this browser keeps for the present key alone.
function kept(name) {
  const entry = () => `crossfind-${name}-${holder()}`;
  return {
    get: () => JSON.parse(localStorage.getItem(entry())),
    set: (value) => (value ? localStorage.setItem(entry(), JSON.stringify(value)) : localStorage.removeItem(entry())),
  };
}

export const noteDraft = kept("note");
export const destination = kept("destination");
