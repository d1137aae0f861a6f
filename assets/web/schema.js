// A viewer of the OpenAPI document that needs no other host.

import { KEY_RULE, call, keepKey, key, keyEvents } from "./api.js";
import { byId, element, say } from "./dom.js";

const METHODS = ["get", "post", "put", "patch", "delete"];
const BOUNDS = ["default", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern"];

let api;

const refName = (schema) => schema.$ref?.split("/").pop();
const variants = (schema) => schema.oneOf ?? schema.anyOf ?? schema.allOf;

function resolve(node) {
  if (!node.$ref) return node;
  const { $ref, ...beside } = node;
  const steps = $ref.split("/").slice(1).map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  return { ...steps.reduce((at, step) => at?.[step], api), ...beside };
}

function typeName(schema) {
  if (schema.$ref) return refName(schema);
  if ("const" in schema) return JSON.stringify(schema.const);
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (variants(schema)) return [...new Set(variants(schema).map(typeName))].join(schema.allOf ? " & " : " | ");
  if (schema.items) return `[${typeName(schema.items)}]`;
  return [schema.type ?? "any"].flat().join(" | ");
}

// The objects that a value can hold, by name. A schema may refer to itself.
function objectsIn(node, found = new Map(), seen = new Set()) {
  if (typeof node !== "object" || seen.has(node.$ref)) return found;
  if (node.$ref) seen.add(node.$ref);
  const schema = resolve(node);
  if (schema.properties) found.set(refName(node) ?? schema.title ?? `object ${found.size + 1}`, schema);
  for (const inner of [...(variants(schema) ?? []), schema.items, schema.additionalProperties]) {
    if (inner) objectsIn(inner, found, seen);
  }
  return found;
}

// Drawn when first opened, which also keeps recursive schemas finite.
function folded(summary, draw) {
  const details = element("details", {}, element("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(...draw().flat().filter(Boolean)), { once: true });
  return details;
}

function field(name, node, notes, description) {
  const schema = resolve(node);
  const bounds = BOUNDS.filter((key) => schema[key] != null).map((key) => `${key} ${JSON.stringify(schema[key])}`);
  const about = description ?? schema.description;
  return element(
    "li",
    {},
    element("code", {}, name),
    element("span", { className: "type" }, typeName(schema.properties ? node : schema)),
    element("small", {}, [...notes, ...bounds].filter(Boolean).join(", ")),
    about && element("p", {}, about),
    [...objectsIn(node)].map(([title, object]) => folded(title, () => [fields(object)])),
  );
}

const list = (rows) => element("ul", { className: "fields" }, rows);

function fields({ properties, required = [] }) {
  return list(Object.entries(properties).map(([name, node]) => field(name, node, [required.includes(name) && "required"])));
}

function body(heading, node) {
  const { description, content = {} } = resolve(node);
  const kinds = Object.entries(content).flatMap(([type, { schema = {} }]) =>
    resolve(schema).properties ? [element("small", {}, type), fields(resolve(schema))] : list([field(type, schema, [])]),
  );
  return [element("h3", {}, heading), description && element("p", {}, description), ...kinds];
}

function drawOperation(path, method, operation, common) {
  const parameters = [...common, ...(operation.parameters ?? [])].map(resolve);
  const summary = [
    element("b", {}, method.toUpperCase()),
    element("code", {}, path),
    element("small", {}, operation.summary),
  ];
  const details = folded(summary, () => [
    operation.description && element("p", {}, operation.description),
    parameters.length && [
      element("h3", {}, "Parameters"),
      list(parameters.map((it) => field(it.name, it.schema ?? {}, [`in ${it.in}`, it.required && "required"], it.description))),
    ],
    operation.requestBody && body("Request", operation.requestBody),
    ...Object.entries(operation.responses ?? {}).map(([status, reply]) => body(`Reply ${status}`, reply)),
  ]);
  details.className = "operation";
  return details;
}

async function load() {
  try {
    api = await call("/schema/openapi.json");
  } catch (error) {
    say(error.message, error.status === 401 ? "" : "error");
    return;
  }
  say([`Version ${api.info.version}.`, api.info.description].join(" "));
  // A plain link would not carry the key.
  const copy = new Blob([JSON.stringify(api, null, 2)], { type: "application/json" });
  Object.assign(byId("download"), { href: URL.createObjectURL(copy), hidden: false });
  const operations = Object.entries(api.paths).flatMap(([path, item]) =>
    METHODS.filter((method) => item[method]).map((method) => drawOperation(path, method, item[method], item.parameters ?? [])),
  );
  byId("operations").replaceChildren(...operations);
}

keyEvents.addEventListener("refused", () => {
  if (key()) byId("key-hint").textContent = "That key was refused. Try another.";
  byId("key-form").hidden = false;
  Object.assign(byId("key"), KEY_RULE, { value: "" }).focus();
});
byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  keepKey(byId("key").value, false);
  event.target.hidden = true;
  load();
};
load();
