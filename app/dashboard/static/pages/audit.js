// Labels for a random sample of changed predictions. The predictions stay hidden, as they would sway
// whoever labels.

import { call, get, path } from "../api.js";
import { fill, h } from "../dom.js";
import { drawGraph } from "../drawing.js";
import { count, percent, signed, words } from "../format.js";
import * as ui from "../widgets.js";
import { promoteButton } from "./prompts.js";

const [FIRST_SIZE, LARGEST_SIZE] = [30, 480];
const MOST_BUTTONS = 8;

export async function auditPage(_, id, size = FIRST_SIZE) {
  const sample = await get(path`/prompts/${id}/audit?size=${size}`);
  const pageErrors = ui.alerts();
  const changed = `changed ${count(sample.changed)} of ${count(sample.predictions)} predictions.`;
  const detail = [ui.link("prompts", id), " ", changed];
  const head = [ui.heading("Audit", detail, promoteButton(id, pageErrors)), pageErrors];
  if (!sample.items.length) {
    return [head, ui.empty("Nothing to label", h("p", "Accuracy on these graphs is as it was."))];
  }
  const result = h("div", { role: "status" }, sample.gain && gainView(sample.gain));
  const larger = sample.changed > size && size < LARGEST_SIZE;
  const href = path`#/prompts/${id}/audit/${2 * size}`;
  const form = labelForm(id, sample, larger && h("a", { href }, "Draw a larger sample"), (gain) => {
    fill(result, gainView(gain)).scrollIntoView({ block: "center" });
  });
  return [head, result, form];
}

function labelForm(id, sample, larger, showGain) {
  const errors = ui.alerts();
  const tally = h("span.muted");
  // Labels take work, so they outlive a reload and carry over to a larger sample.
  const draftName = `ugprompt-audit-${id}`;
  const draft = JSON.parse(localStorage.getItem(draftName)) ?? {};
  const given = () => [...new FormData(form)].filter(([, label]) => label !== "");
  const labels = () => Object.fromEntries(given().map(([item, label]) => [item, Number(label)]));
  const recount = () => fill(tally, `${given().length} of ${sample.items.length} labelled`);
  const onchange = () => {
    localStorage.setItem(draftName, JSON.stringify({ ...draft, ...labels() }));
    recount();
  };
  const onsubmit = ui.guarded(errors, async () => {
    showGain(await call("POST", path`/prompts/${id}/audit`, { labels: labels() }));
  });
  const form = h(
    "form.stack",
    { onchange, onsubmit },
    h("p", "Give each item its true class. Label them all: a part that you pick is not random."),
    h(
      "div.items",
      sample.items.map((item) => itemView(sample, item, draft[item.id])),
    ),
    h(
      "div.card.footer",
      errors,
      h("div.row", h("button.primary", "Estimate the gain"), tally, larger),
    ),
  );
  recount();
  return form;
}

function itemView(sample, item, chosen) {
  const names = sample.independent ? ["No", "Yes"] : sample.class_names;
  const common = { name: item.id, required: true };
  const radio = (name, value) =>
    h("label", h("input", { type: "radio", value, checked: value === chosen, ...common }), name);
  const menu = () => {
    const choices = [["", "Choose a class"], ...names.entries()];
    const select = ui.select(item.id, choices, { ...common, "aria-label": "True class" });
    return Object.assign(select, { value: chosen ?? "" });
  };
  return h(
    "fieldset.card",
    h("legend", item.name ?? `Item ${item.item}`),
    item.graph ? drawGraph(item.graph) : h("p.nothing", "Its dataset has been deleted."),
    item.graph?.truncated && h("p.note", "Only a part is drawn."),
    sample.independent && h("p", `${sample.class_names[item.label]}?`),
    names.length > MOST_BUTTONS ? menu() : h("div.choices", names.map(radio)),
  );
}

function gainView({ verdict, gain, low, high, confidence, labelled, fixed, broken }) {
  const points = (share) => signed(100 * share, 1);
  const interval = `${percent(confidence, 0)} interval: ${points(low)} to ${points(high)}`;
  const figures = [
    ["Accuracy gain, points", points(gain), interval],
    ["Fixed", count(fixed), `of ${count(labelled)} labelled`],
    ["Broken", count(broken), `of ${count(labelled)} labelled`],
  ];
  return h(
    `section.card.verdict.${verdict}`,
    h("h2", words(verdict)),
    ui.facts(figures, "figures"),
  );
}
