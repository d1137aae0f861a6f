// Dates as people read and type them. A file's date is a local time, so it is never moved to another zone.

const ISO = /^(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d):(\d\d))?)?)?/;
const YEAR_FIRST = /^(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?$/;
const YEAR_LAST = /^(?:(\d\d?)[-/.] ?)?(\d\d?)[-/.] ?(\d{4})$/;

const formats = new Map();

// Making a format takes far longer than using one, and a grid has many dates.
function formatted(options, year, month = 1, day = 1, hour = 0, minute = 0) {
  const name = JSON.stringify(options);
  if (!formats.has(name)) formats.set(name, new Intl.DateTimeFormat(undefined, { ...options, timeZone: "UTC" }));
  return formats.get(name).format(new Date(Date.UTC(2000, month - 1, day, hour, minute)).setUTCFullYear(year));
}

// Shows as much as the date has: a year, a month or a day. With `hasTime`, the time of day too.
export function shownDate(iso, { month: style = "short", hasTime = false } = {}) {
  const [, year, month, day, hour, minute] = ISO.exec(iso ?? "") ?? [];
  if (!month) return year ?? "";
  const options = { year: "numeric", month: style, ...(day && { day: "numeric" }), ...(hasTime && hour && { hour: "numeric", minute: "2-digit" }) };
  return formatted(options, year, month, day, hour, minute);
}

// ISO 8601 writes a day of any year as --12-25. 2000 is a leap year, so it has every such day.
const shownDay = (day) => (day.startsWith("--") ? formatted({ day: "numeric", month: "long" }, 2000, ...day.slice(2).split("-")) : shownDate(day));

export function spanOfDays(from, to) {
  if (!from || !to) return from ? `from ${shownDay(from)}` : `until ${shownDay(to)}`;
  if (from.endsWith("-01-01") && to === `${from.slice(0, 4)}-12-31`) return from.slice(0, 4);
  const isMonth = /^\d.*-01$/.test(from) && to.startsWith(from.slice(0, 8)) && !isReal(to.slice(0, 4), to.slice(5, 7), Number(to.slice(8)) + 1);
  if (isMonth) return shownDate(from.slice(0, 7), { month: "long" });
  return from === to ? shownDay(from) : `${shownDay(from)} to ${shownDay(to)}`;
}

const isReal = (year, month, day) => month >= 1 && month <= 12 && day >= 1 && new Date(Date.UTC(year, month - 1, day)).getUTCDate() === Number(day);

const asIso = (year, ...rest) => [year, ...rest.filter(Boolean).map((number) => number.padStart(2, "0"))].join("-");

// Turns 2024-5-31 or 31/05/2024 into ISO 8601. Other text comes back as it is. Throws if the day is impossible or ambiguous.
export function typedDate(text) {
  const [first, last] = [YEAR_FIRST.exec(text), YEAR_LAST.exec(text)];
  if ((!first && !last) || /^\d+\.\d+$/.test(text)) return text;
  const orders = first ? [first.slice(1)] : [[last[3], last[2], last[1]], ...(last[1] ? [[last[3], last[1], last[2]]] : [])];
  const readings = [...new Set(orders.filter(([year, month, day]) => isReal(year, Number(month), Number(day ?? 1))).map((order) => asIso(...order)))];
  if (readings.length === 1) return readings[0];
  if (!readings.length && !(first ? first[3] : last[1])) return text; // Such as the tax year 2023-24.
  throw new Error(readings.length ? `${text} could be ${readings.map((each) => shownDate(each, { month: "long" })).join(" or ")}. Write ${readings.join(" or ")}.` : `There is no day ${text}.`);
}

// In the browser's own zone, as a file's date is written.
export const localTime = (milliseconds) => new Date(milliseconds - 60_000 * new Date(milliseconds).getTimezoneOffset()).toISOString().slice(0, 19);

export const clock = (seconds) => new Date(seconds * 1000).toISOString().slice(11, 19).replace(/^0(0:0?)?/, "");
