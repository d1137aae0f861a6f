// Metadata filters, which the URL holds as a JSON list of conditions.

import { call } from "./api.js";
import { expanded, fieldsMeant, isDateOrNumber } from "./conditions.js";
import { typedDate } from "./dates.js";
import { scope, state } from "./state.js";

export const OPERATORS = { $eq: "is", $ne: "is not", $contains: "contains", $gte: "from", $lte: "up to", $gt: "over, or after", $lt: "under, or before" };

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

// What is malformed goes to the server as it is, to be refused with the reason.
export const conditions = () => (state().filter ? [parsed(state().filter)].flat() : []);

export const withConditions = (list) => ({ filter: list.length ? JSON.stringify(list) : "" });

export const asFilter = (list = conditions()) => (list.length ? { $and: list.map(expanded) } : null);

// [dotted name, value] for each field.
export const flattened = (metadata, prefix = "") =>
  Object.entries(metadata).flatMap(([name, value]) =>
    value && typeof value === "object" && !Array.isArray(value) ? flattened(value, `${prefix}${name}.`) : [[prefix + name, value]],
  );

export const plain = (text) => String(text).normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

async function valuesIn(fields, text) {
  const { facets } = await call("/facets", { body: { ...scope(), fields, text } });
  return [...new Set(Object.values(facets).flatMap((values) => values.map(({ value }) => value)))];
}

// Resolves to the condition that a person meant. Throws a hint if the condition could match nothing.
export async function typedCondition(typedField, operator, typed) {
  const count = async (field) => (await call("/timeline", { body: { ...scope(), limit: 1, filter: { $or: fieldsMeant(field).map((name) => ({ [name]: { $exists: true } })) } } })).total;
  const field = (await count(typedField)) ? typedField : typedField.toLowerCase();
  if (field.startsWith("$") || !(await count(field))) throw new Error(`No file has the field “${typedField}”. Open a file and look under “All details” to see its fields.`);
  const isEquality = ["$eq", "$ne"].includes(operator);
  const stored = isEquality || operator === "$contains" ? await valuesIn(fieldsMeant(field), typed) : [];
  const same = stored.filter((value) => (isEquality ? plain(value) === plain(typed) : plain(value).includes(plain(typed))));
  // A date with a time, such as 2024-05-31T10:00, is also found by its day.
  if (same.length && isEquality && !isDateOrNumber(typed)) return { [field]: { [operator]: same } };
  if (same.length && !isEquality) return { [field]: { [operator]: [...new Set([typed, ...same.map((value) => spelledAsIn(value, typed))])] } };
  const condition = { [field]: { [operator]: typedDate(typed) } };
  if (operator === "$ne" || (await call("/timeline", { body: { ...scope(), limit: 1, filter: expanded(condition) } })).total) return condition;
  const near = (stored.length ? stored : await valuesIn(fieldsMeant(field), "")).slice(0, 5);
  throw new Error(`No file matches “${typedField} ${OPERATORS[operator]} ${typed}”.${near.length ? ` The field has values such as ${near.join(", ")}.` : ""}`);
}

// The stretch of a stored value that the typed text stands for, with the value's own capitals and accents.
function spelledAsIn(value, typed) {
  const start = plain(value).indexOf(plain(typed));
  return plain(value).length === value.length ? value.slice(start, start + plain(typed).length) : value;
}
