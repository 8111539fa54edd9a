// A prompt's report, as pictures.

import * as charts from "../charts.js";
import { h } from "../dom.js";
import { count, figure, percent, words } from "../format.js";
import { badge, card, facts, table } from "../widgets.js";

const MOST_ROWS = 12;
const KNOWLEDGE = {
  blind: "the model and the graphs alone",
  prior: "with expected class shares",
  reference: "with a profile of the source",
  labels: "with target labels",
};

export function reportView(report) {
  const sides = ["before", "after"].filter((side) => report[side]);
  return [
    summary(report),
    h(
      "div.columns",
      drift(report.drift),
      sides.length > 0 && [shares(report, sides), confidence(report, sides)],
    ),
    embeddings(report),
    report.candidates.length > 0 && candidates(report.candidates),
    losses(report.curves),
  ];
}

function summary({ verdict, reason, method, level, items, movement }) {
  const shift = movement?.score_shift;
  const figures = [
    ["Items", count(items), `method ${method}`],
    ["Level", words(level), KNOWLEDGE[level]],
    movement && [
      "Predictions changed",
      percent(movement.changed_share),
      `${count(movement.changed)} in all`,
    ],
    shift && ["Mean score shift", shift.mean.toFixed(3), `at most ${shift.largest.toFixed(3)}`],
  ];
  return h(
    `section.card.verdict.${verdict}`,
    h("h2", words(verdict)),
    h("p", reason),
    facts(figures, "figures"),
  );
}

function drift({ note, drifted, features }) {
  const shown = features.slice(0, MOST_ROWS);
  const rest = drifted > shown.length && `The worst ${shown.length} of ${count(drifted)}.`;
  return card(
    "Drifted features",
    note,
    shown.length > 0 ? charts.driftBars(shown) : h("p.nothing", "None to show"),
    rest && h("p.note", rest),
  );
}

function shares(report, sides) {
  // A prompt with its own head may have other classes than the model.
  const classes = new Map();
  for (const side of sides) {
    const { class_names: names, class_shares: values } = report[side];
    names.forEach((name, at) => classes.set(name, { ...classes.get(name), [side]: values[at] }));
  }
  const size = ([, share]) => Math.max(...Object.values(share));
  const many = classes.size > MOST_ROWS;
  const rows = many ? [...classes].sort((a, b) => size(b) - size(a)) : [...classes];
  return card(
    "Predicted classes",
    many
      ? `The ${MOST_ROWS} largest of ${count(classes.size)}.`
      : "The share of the items in each.",
    charts.shareBars(rows.slice(0, MOST_ROWS)),
    charts.legend(sides.map((side) => [side, side])),
  );
}

function confidence(report, sides) {
  const bins = Object.fromEntries(sides.map((side) => [side, report[side].confidence_histogram]));
  return card(
    "Confidence",
    "The score of the predicted class. This is not accuracy: only labels can measure that.",
    charts.histogram(bins),
    charts.legend(sides.map((side) => [side, `${side}, mean ${percent(report[side].confidence)}`])),
  );
}

function embeddings(report) {
  const { projection } = report;
  const sides = ["before", "after"].filter((side) => projection[side]);
  const frame = sides.flatMap((side) => projection[side]);
  const names = (side) => report[side]?.class_names ?? [];
  const alike = sides.every((side) => String(names(side)) === String(names("after")));
  const plot = (side) =>
    h(
      "div",
      charts.scatter(words(side), projection[side], projection[`classes_${side}`], frame),
      !alike && charts.classLegend(names(side)),
    );
  return card(
    "Embeddings",
    `${count(projection.items.length)} items on two principal axes, coloured by predicted class. Rings lie off the chart.`,
    h("div.columns", sides.map(plot)),
    alike && charts.classLegend(names("after")),
  );
}

function candidates(tried) {
  const evidence = ([name, value]) => `${name.replaceAll("_", " ")}: ${figure(value)}`;
  const columns = {
    Prompt: ({ name }) => words(name),
    Outcome: ({ kept }) => badge(kept ? "kept" : "dropped"),
    Why: (each) => [
      each.reason,
      h("p.note", Object.entries(each.evidence).map(evidence).join(" · ")),
    ],
  };
  return card("What was tried", null, table(columns, tried));
}

function losses(curves) {
  const plots = curves.flatMap(({ name, values }) => {
    const points = [...values.entries()].filter(([, value]) => value !== null);
    return points.length ? [charts.lossChart(name, points)] : [];
  });
  return (
    plots.length > 0 && card("Losses", "From the first step to the last.", h("div.losses", plots))
  );
}
