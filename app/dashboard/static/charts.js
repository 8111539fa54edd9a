// Small charts. Their text is HTML, so that it keeps its size at any width.

import { h, svg } from "./dom.js";
import { figure, percent, signed, words } from "./format.js";

const COLOURS = 8; // the classes .c0 to .c7; later classes share .other
const colour = (index) => (index < COLOURS ? `c${index}` : "other");

export function legend(entries) {
  return h(
    "ul.legend",
    entries.map(([kind, name]) => h("li", h(`i.${kind}`), name)),
  );
}

export function classLegend(names) {
  const entries = names.slice(0, COLOURS).map((name, index) => [colour(index), name]);
  return legend(names.length > COLOURS ? [...entries, ["other", "others"]] : entries);
}

/** `points` are [x, y]. */
export function lossChart(name, points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [x, y] = [scale(xs), scale(ys)];
  const line = points.map((point) => `${100 * x(point[0])},${96 - 92 * y(point[1])}`);
  const label = `${name}, from ${figure(ys[0])} to ${figure(ys.at(-1))}`;
  return h(
    "figure.loss",
    h("figcaption", words(name), h("b", figure(ys.at(-1)))),
    h("div.ticks", h("span", figure(Math.max(...ys))), h("span", figure(Math.min(...ys)))),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
      svg("polyline", { points: [line[0], ...line].join(" ") }),
    ),
  );
}

/** `rows` are [name, { before, after }], of which a share may be missing. */
export function shareBars(rows) {
  const largest = Math.max(...rows.flatMap(([, shares]) => Object.values(shares)));
  const bar = ([side, share]) =>
    h(
      "div.bar",
      h(`i.${side}`, { style: { width: percent((0.8 * share) / largest) } }),
      h("span", h("span.unseen", `${side} `), percent(share)),
    );
  const row = ([name, shares]) => [h("dt", name), h("dd", Object.entries(shares).map(bar))];
  return h("dl.bars", rows.map(row));
}

/** A bar to either side of zero for each feature. */
export function driftBars(features) {
  const largest = Math.max(1, ...features.map(({ shift }) => Math.abs(shift)));
  const row = ({ name, shift, spread }) => {
    const width = Math.abs(shift) / largest / 2;
    const style = { width: percent(width), left: percent(shift < 0 ? 0.5 - width : 0.5) };
    const bar = h("div.track", h(shift < 0 ? "i.lower" : "i.higher", { style }));
    const figures = [h("span", signed(shift, 2)), h("span.muted", `×${spread.toFixed(2)}`)];
    return [h("dt", name), h("dd.drift", bar, figures)];
  };
  const titles = h("dd.drift.muted", h("div"), h("span", "shift"), h("span", "spread"));
  return h("dl.bars", h("dt"), titles, features.map(row));
}

/** `sides` maps "before" and "after" to shares in equal bins from 0 to 1. */
export function histogram(sides) {
  const entries = Object.entries(sides);
  const largest = Math.max(...Object.values(sides).flat());
  const bar = (side, share) =>
    h(`i.${side}`, {
      style: { height: percent(share / largest) },
      title: `${side}: ${percent(share)}`,
    });
  const bins = entries[0][1].map((_, bin) => entries.map(([side, all]) => bar(side, all[bin])));
  const label = "Histogram of the score of the predicted class";
  return [
    h(
      "div.histogram",
      { role: "img", "aria-label": label },
      bins.map((bars) => h("div", bars)),
    ),
    h(
      "div.axis",
      ["0", "0.5", "1"].map((tick) => h("span", tick)),
    ),
  ];
}

/** `frame` holds the points of every plot that shares these axes. Outliers are rings at the edge. */
export function scatter(title, points, classes, frame) {
  const axes = [0, 1].map((axis) => scale(withoutOutliers(frame.map((point) => point[axis]))));
  const dot = (point, index) => {
    const place = axes.map((position, axis) => position(point[axis]));
    const [x, y] = place.map((share) => Math.min(1, Math.max(0, share)));
    const outside = x === place[0] && y === place[1] ? "" : ".outside";
    const kind = classes ? colour(classes[index]) : "other";
    return svg(`circle.${kind}${outside}`, { cx: 8 + 384 * x, cy: 192 - 184 * y, r: 2.4 });
  };
  const attributes = { viewBox: "0 0 400 200", role: "img", "aria-label": `Embeddings: ${title}` };
  return h("figure.scatter", h("figcaption", title), svg("svg", attributes, points.map(dot)));
}

function withoutOutliers(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const [low, high] = [0.05, 0.95].map((share) => sorted[Math.floor(share * sorted.length)]);
  const reach = (high - low) / 2 || Infinity;
  return sorted.filter((value) => value >= low - reach && value <= high + reach);
}

/** Maps the range of `values` onto 0 to 1. */
function scale(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return (value) => (high > low ? (value - low) / (high - low) : 0.5);
}
