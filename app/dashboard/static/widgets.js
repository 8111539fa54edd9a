// The pieces that pages share.

import { get, path } from "./api.js";
import { fill, h } from "./dom.js";
import { words } from "./format.js";

const TONES = {
  good: ["succeeded", "adapted", "kept", "better"],
  bad: ["failed", "worse", "drifted"],
  busy: ["running"],
};

export function badge(state) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "plain";
  return h(`span.badge.${tone}`, words(state));
}

export function heading(title, detail, ...actions) {
  const text = h("div", h("h1", { tabindex: -1 }, title), detail && h("p.muted", detail));
  return h("div.heading", text, h("div.row", actions));
}

export function card(title, note, ...content) {
  return h("section.card", title && h("h2", title), note && h("p.note", note), content);
}

export const empty = (title, ...content) => h("div.card.empty", h("h2", title), content);
export const failure = (message) => h("p.failure", message);
export const alerts = () => h("div.alerts", { role: "alert" });

/** `kind` is "jobs", "prompts" or "deployments". */
export function link(kind, id) {
  return id && h("a.id", { href: path`#/${kind}/${id}` }, id);
}

/** Rows of [label, value, remark]; a row without a value is left out. */
export function facts(rows, kind = "facts") {
  const fact = ([label, value, remark]) =>
    h("div", h("dt", label), h("dd", value), remark && h("dd.remark", remark));
  return h(`dl.${kind}`, rows.filter((row) => row && row[1]).map(fact));
}

/** `columns` maps each title to a function from an item to its cell. */
export function table(columns, items) {
  const titles = Object.keys(columns);
  const cell = (item, title) => h("td", { "data-title": title }, h("div", columns[title](item)));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        titles.map((title) => h("th", { scope: "col" }, title)),
      ),
    ),
    h(
      "tbody",
      items.map((item) =>
        h(
          "tr",
          titles.map((title) => cell(item, title)),
        ),
      ),
    ),
  );
}

/** A table of one of the API's lists, which grows page by page. */
export function listing(url, first, columns) {
  const list = table(columns, first.items);
  const errors = alerts();
  let next = first.next;
  const more = action("Show more", errors, async () => {
    const page = await get(url + path`?after=${next}`);
    list.tBodies[0].append(...table(columns, page.items).tBodies[0].rows);
    more.hidden = !(next = page.next);
  });
  more.hidden = !next;
  return h("div.card.listing", list, more, errors);
}

/** An event handler that runs `work` once at a time, and shows a failure in `errors`. */
export function guarded(errors, work) {
  return async (event) => {
    event.preventDefault();
    const target = event.currentTarget;
    // Not `disabled`, which would drop the keyboard's focus.
    if (target.ariaBusy) return;
    target.ariaBusy = "true";
    fill(errors);
    try {
      await work();
    } catch (error) {
      fill(errors, failure(error.message)).scrollIntoView({ block: "nearest" });
    } finally {
      target.ariaBusy = null;
    }
  };
}

export function action(label, errors, work) {
  return h("button", { type: "button", onclick: guarded(errors, work) }, label);
}

export function field(label, control, hint) {
  return h("label.field", h("span", label), control, hint && h("small", hint));
}

/** `choices` are [value, text]. */
export function select(name, choices, attributes = {}) {
  const options = choices.map(([value, text]) => h("option", { value }, text ?? value));
  return h("select", { name, ...attributes }, options);
}

/** Draws the current page again. */
export function reload() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}
