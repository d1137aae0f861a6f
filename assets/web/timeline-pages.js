// The pages of the timeline that are near the screen. Others are dropped, so that memory stays flat however far the user scrolls.

import { call } from "./api.js";
import { identity, listed } from "./hits.js";
import { PASSING } from "./loading.js";

const PAGE = 100;
const SPARE_PAGES = 3;
const REFRESH_MS = 2000;

const pageOf = (index) => Math.floor(index / PAGE);

export class TimelinePages {
  periods = null;
  length = 0;
  error = null;
  #version = null;
  #pages = new Map(); // By number: { files, round }.
  #loading = new Map(); // By number: an AbortController.
  #round = 0; // A page from an earlier round is shown until it has been fetched again.
  #wanted = [0, 0];
  #timer = null;

  constructor(body, onChange) {
    Object.assign(this, { body, onChange });
  }

  at = (index) => this.#pages.get(pageOf(index))?.files[index % PAGE];

  indexOf(hit) {
    for (const [number, { files }] of this.#pages) {
      const place = files.findIndex((each) => identity(each) === identity(hit));
      if (place >= 0) return number * PAGE + place;
    }
    return -1;
  }

  async slice(from, to) {
    const files = [];
    for (let number = pageOf(from); number <= pageOf(to - 1); number++) {
      const page = this.#pages.get(number)?.files ?? (await this.#fetch(number));
      files.push(...page.slice(Math.max(0, from - number * PAGE), to - number * PAGE));
    }
    return files;
  }

  // Says which files are on or near the screen.
  want(from, to) {
    const [first, last] = (this.#wanted = [pageOf(from), pageOf(Math.max(from, to - 1))]);
    for (const number of this.#pages.keys()) if (number < first - SPARE_PAGES || number > last + SPARE_PAGES) this.#pages.delete(number);
    for (const [number, request] of this.#loading) if (number < first || number > last) request.abort();
    this.#fetchWanted();
  }

  refresh() {
    this.#round++;
    this.#fetchWanted();
  }

  close() {
    clearTimeout(this.#timer);
    this.#wanted = [0, -1];
    for (const request of this.#loading.values()) request.abort();
  }

  #fetchWanted() {
    for (let number = this.#wanted[0]; number <= this.#wanted[1]; number++) {
      if (this.#pages.get(number)?.round === this.#round || this.#loading.has(number)) continue;
      const request = new AbortController();
      this.#loading.set(number, request);
      this.#fetch(number, request.signal).then(() => null, (error) => error).then((error) => {
        this.#loading.delete(number);
        if (!request.signal.aborted) this.error = error;
        if (!error || request.signal.aborted) this.#fetchWanted();
        else if (PASSING.includes(error.status)) this.#refreshSoon();
        this.onChange();
      });
    }
  }

  async #fetch(number, signal) {
    const round = this.#round;
    const reply = await call("/timeline", { body: { ...this.body, offset: number * PAGE, limit: PAGE }, signal });
    if (reply.version !== this.#version) {
      // Files have come or gone, so the pages that are here already may no longer fit beside this one.
      if ([...this.#pages.values()].some((page) => page.round === round)) this.#refreshSoon();
      [this.#version, this.periods, this.length] = [reply.version, reply.periods, reply.total];
    }
    const files = reply.files.map((file) => listed(file, this.body.filter));
    this.#pages.set(number, { files, round });
    return files;
  }

  #refreshSoon() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.refresh(), REFRESH_MS);
  }
}
