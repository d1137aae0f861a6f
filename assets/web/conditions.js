// Turns a condition as a person typed it into a filter that means what they meant.

const DAY = /^\d{4}-\d\d-\d\d$/;
const NUMBER = /^-?(0|[1-9]\d{0,14})(\.\d+)?$/;
const DATES = ["_file.date", "_file.taken_at", "_file.modified_at"];

const dayAfter = (day, days) => new Date(Date.parse(day) + days * 86_400_000).toISOString().slice(0, 10);

// By the day as it was written, whatever its time zone.
function onDays(field, operator, day) {
  const on = (one) => ({ [field]: { $starts_with: one } });
  const upTo = (last) => ({ $or: [{ [field]: { $lt: last } }, on(last), on(dayAfter(last, -1))] });
  const from = (first) => ({ $or: [{ [field]: { $gte: dayAfter(first, 1) } }, on(first), on(dayAfter(first, 1))] });
  return { $lte: upTo(day), $lt: upTo(dayAfter(day, -1)), $gte: from(day), $gt: from(dayAfter(day, 1)) }[operator] ?? on(day);
}

// Digits may be a number, or a string such as a postcode. A year or a month may stand for its days.
function onField(field, operator, text) {
  if (DAY.test(text) && !Number.isNaN(Date.parse(text))) return onDays(field, operator, text);
  const others = NUMBER.test(text) ? [Number(text)] : ["true", "false"].filter((word) => word === text).map((word) => word === "true");
  if (DATES.includes(field) && /^\d{4}(-(0[1-9]|1[0-2]))?$/.test(text)) {
    const first = `${text}-01-01`.slice(0, 10);
    const last = new Date(Date.UTC(Number(text.slice(0, 4)), Number(text.slice(5) || 12), 0)).toISOString().slice(0, 10);
    return ["$eq", "$contains"].includes(operator) ? { [field]: { $starts_with: text } } : onDays(field, operator, ["$gte", "$lt"].includes(operator) ? first : last);
  }
  if (["$eq", "$contains"].includes(operator)) return { $or: [text, ...others].map((value) => ({ [field]: { [operator]: value } })) };
  return { [field]: { [operator]: NUMBER.test(text) ? Number(text) : text } };
}

// The year of the first of these dates that an item has, as the facet counts it.
const inYear = (year) => ({
  $or: DATES.map((field, place) => ({ [field]: { $starts_with: year }, ...Object.fromEntries(DATES.slice(0, place).map((other) => [other, null])) })),
});

export const inFolder = (path) => ({ $or: [{ "_file.folder": path }, { "_file.folder": { $starts_with: `${path}/` } }, { "_file.path": { $starts_with: `${path}/` } }] });

export const placeNames = (value) => String(value).split(" > ");

// The filters for the values of the server's virtual facets.
const VIRTUAL = {
  $year: inYear,
  $folder: inFolder,
  $tag: (tag) => ({ $or: [{ tags: tag }, { "_file.tags": tag }] }),
  $place: (value) => Object.fromEntries(["country", "region", "city"].map((level, place) => [`_file.place.${level}`, placeNames(value)[place] || null])),
};

// Cards show a file's facts without their prefix, and a place by any of its names.
export function fieldsMeant(field) {
  if (field.startsWith("_file.")) return [field];
  const levels = { place: ["city", "region", "country"], city: ["city"], town: ["city"], region: ["region"], country: ["country"] };
  const own = { person: "people", tag: "tags", year: "date" };
  if (Object.hasOwn(levels, field)) return [field, ...levels[field].map((level) => `_file.place.${level}`)];
  return Object.hasOwn(own, field) ? [field, own[field], `_file.${own[field]}`].filter((name) => name !== "date") : [field, `_file.${field}`];
}

export const isDateOrNumber = (text) => NUMBER.test(text) || /^\d{4}(-\d\d){1,2}$/.test(text);

export function expanded(condition) {
  const [[field, test] = [], ...moreFields] = Object.entries(condition ?? {});
  const [[operator, value] = [], ...moreTests] = Object.entries(test ?? {});
  if (!operator?.startsWith("$") || moreFields.length || moreTests.length || operator === "$exists") return condition;
  if (Object.hasOwn(VIRTUAL, field)) return VIRTUAL[field](String(value));
  if (operator === "$ne") return { $not: expanded({ [field]: { $eq: value } }) };
  // A list has the stored spellings of what was typed.
  if (Array.isArray(value) && operator !== "$in" && operator !== "$nin") return { $or: value.map((each) => expanded({ [field]: { [operator]: each } })) };
  if (typeof value === "object") return condition;
  return { $or: fieldsMeant(field).map((name) => onField(name, operator, String(value))) };
}

// The folders that a key is limited to, from the filter that the server made of them.
export function foldersOfKey(filter) {
  const tests = [filter, ...(filter?.$and ?? [])].flatMap((each) => each?.$or ?? []);
  return [...new Set(tests.map((test) => test["_file.folder"]).filter((path) => typeof path === "string").map((path) => path.normalize()))];
}
