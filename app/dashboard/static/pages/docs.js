// The API reference, from the service's own OpenAPI document.

import { get } from "../api.js";
import { h } from "../dom.js";
import { words } from "../format.js";
import { card, heading, table } from "../widgets.js";

const BOUNDS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<" };

export async function docsPage() {
  const { info, paths, components } = await get("/openapi.json");
  const groups = new Map();
  for (const [url, operations] of Object.entries(paths)) {
    for (const [method, operation] of Object.entries(operations)) {
      const tag = operation.tags?.[0] ?? "other";
      const view = operationView(method.toUpperCase(), url, operation, components.schemas);
      groups.set(tag, [...(groups.get(tag) ?? []), view]);
    }
  }
  const shapes = Object.entries(components.schemas).sort(([a], [b]) => a.localeCompare(b));
  const shape = ([name, schema]) =>
    h("details.entry", { id: `shape-${name}` }, h("summary", h("code", name)), fields(schema));
  const access = "With keys, send `Authorization: Bearer KEY`. Every error is a `Problem`.";
  const source = h("a.button", { href: "/openapi.json" }, "openapi.json");
  return [
    heading(`API ${info.version}`, prose(access), source),
    [...groups].map(([tag, views]) => card(words(tag), null, h("div", views))),
    card("Shapes", null, h("div", shapes.map(shape))),
  ];
}

function operationView(method, url, operation, schemas) {
  const { summary, description, parameters = [], requestBody, responses } = operation;
  const body = ([type, { schema, example }]) => [
    h("h3", "Body ", h("code", type)),
    fields(schemas[nameOf(schema)] ?? schema),
    example && h("pre", JSON.stringify(example)),
  ];
  const answer = ([status, { content = {} }]) => {
    const forms = Object.entries(content).map(([type, { schema, itemSchema }]) =>
      h("p", h("code", type), " ", typeOf(schema ?? itemSchema ?? {})),
    );
    return [h("h3", status === "default" ? "Errors" : `Answer ${status}`), forms];
  };
  const columns = {
    Parameter: (each) => nameView(each.name, each.required),
    In: (each) => each.in,
    Type: (each) => typeOf(each.schema),
    Meaning: (each) => meaning({ ...each.schema, description: each.description }),
  };
  return h(
    "details.entry",
    h("summary", h(`span.method.${method}`, method), h("code", url), h("span.muted", summary)),
    description && h("p", prose(description)),
    parameters.length > 0 && table(columns, parameters),
    Object.entries(requestBody?.content ?? {}).map(body),
    Object.entries(responses).map(answer),
  );
}

function fields(schema) {
  if (!schema.properties) return h("p", typeOf(schema));
  const columns = {
    Field: ([name]) => nameView(name, schema.required?.includes(name)),
    Type: ([, property]) => typeOf(property),
    Meaning: ([, property]) => meaning(property),
  };
  const rows = table(columns, Object.entries(schema.properties));
  return [schema.description && h("p.muted", prose(schema.description)), rows];
}

const nameOf = (schema) => schema.$ref?.split("/").at(-1);
const nameView = (name, required) => [h("code", name), !required && h("small.muted", " optional")];
const joined = (parts, by) => parts.flatMap((part, index) => (index ? [by, part] : [part]));
const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

function meaning({ description = "", default: usual, examples = [] }) {
  const value = (label, shown) => [` ${label} `, h("code", shown), "."];
  return [
    prose(description),
    usual !== undefined && usual !== null && value("Default:", JSON.stringify(usual)),
    examples.map((example) => value("Example:", String(example))),
  ];
}

function typeOf(schema) {
  if (schema.$ref) return shapeLink(nameOf(schema));
  if (schema.anyOf) return joined(schema.anyOf.map(typeOf), " | ");
  if (schema.enum || "const" in schema) {
    return (schema.enum ?? [schema.const]).map((value) => JSON.stringify(value)).join(" | ");
  }
  if (schema.type === "array") {
    return ["[", joined((schema.prefixItems ?? [schema.items ?? {}]).map(typeOf), ", "), "]"];
  }
  if (schema.format === "binary" || schema.contentMediaType) return "file";
  const bounds = Object.keys(BOUNDS).filter((bound) => bound in schema);
  const range = bounds.map((bound) => `${BOUNDS[bound]} ${schema[bound]}`).join(", ");
  return (schema.type ?? "any") + (range && ` (${range})`);
}

function shapeLink(name) {
  const onclick = () => {
    const shape = document.getElementById(`shape-${name}`);
    shape.open = true;
    shape.querySelector("summary").focus();
    shape.scrollIntoView({ block: "center" });
  };
  return h("button.link", { onclick }, name);
}
