// A list that grows a page at a time.

import { button, complain } from "./dom.js";
import { address } from "./state.js";

// After an edit, the same view comes back as long as it was.
let last = { address: null, pages: 0 };

// `load(offset)` appends a page to `list`, and resolves to the next offset, or to null at the end.
export async function paged(list, load) {
  const here = address({});
  const pages = last.address === here ? last.pages : 1;
  let offset = 0;
  let loaded = 0;
  const more = button("Show more", showMore, "more");

  async function next() {
    offset = await load(offset);
    last = { address: here, pages: ++loaded };
    more.hidden = offset === null;
  }

  async function showMore({ detail: clicks }) {
    if (more.ariaBusy === "true" || clicks > 1) return;
    more.ariaBusy = "true";
    const before = list.children.length;
    await next().catch(complain);
    more.ariaBusy = "false";
    if (!clicks || more.hidden) list.children[before]?.querySelector("h3 a")?.focus({ preventScroll: Boolean(clicks) });
  }

  do await next();
  while (loaded < pages && offset !== null);
  return more;
}
