// Draws a small graph so that distances on the page follow distances along its edges.

import { svg } from "./dom.js";

const [WIDTH, HEIGHT, MARGIN] = [240, 160, 12];
const ROUNDS = 60;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));
const LONGEST_EDGE = 45;

export function drawGraph({ nodes, edges, focus }) {
  const points = fit(layOut(hopCounts(nodes, edges)));
  const radius = nodes > 60 ? 2.5 : 4;
  const line = ([a, b]) => svg("path", { d: `M${points[a]}L${points[b]}` });
  const dot = ([cx, cy], node) =>
    focus.includes(node)
      ? svg("circle.focus", { cx, cy, r: radius + 3 })
      : svg("circle", { cx, cy, r: radius });
  const label = `A graph with ${nodes} nodes and ${edges.length} edges`;
  const attributes = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label };
  return svg("svg.graph", attributes, edges.map(line), points.map(dot).reverse());
}

/** Nodes that no path joins count as one hop further apart than any others. */
function hopCounts(nodes, edges) {
  const neighbours = Array.from({ length: nodes }, () => []);
  for (const [a, b] of edges) {
    neighbours[a].push(b);
    neighbours[b].push(a);
  }
  const reached = neighbours.map((_, start) => {
    const hops = new Map([[start, 0]]);
    for (const [node, distance] of hops) {
      for (const next of neighbours[node]) if (!hops.has(next)) hops.set(next, distance + 1);
    }
    return hops;
  });
  const apart = 1 + Math.max(...reached.map((hops) => Math.max(...hops.values())));
  return reached.map((hops) => neighbours.map((_, node) => hops.get(node) ?? apart));
}

/** Stress majorization from a spiral. The first rounds weigh all pairs alike, to unfold it. */
function layOut(hops) {
  const points = hops.map((_, node) =>
    [Math.cos, Math.sin].map((wave) => Math.sqrt(node) * wave(node * GOLDEN_ANGLE)),
  );
  for (let round = 0; round < ROUNDS && points.length > 1; round++) {
    points.forEach(([x, y], node) => {
      let [sumX, sumY, total] = [0, 0, 0];
      hops[node].forEach((wanted, other) => {
        if (other === node) return;
        const [dx, dy] = [x - points[other][0], y - points[other][1]];
        const stretch = wanted / (Math.sqrt(dx * dx + dy * dy) || 1);
        const weight = round < ROUNDS / 2 ? 1 : 1 / wanted ** 2;
        sumX += weight * (points[other][0] + dx * stretch);
        sumY += weight * (points[other][1] + dy * stretch);
        total += weight;
      });
      points[node] = [sumX / total, sumY / total];
    });
  }
  return points;
}

/** Lays the long axis flat, then centres and scales the points into the picture. */
function fit(points) {
  const mean = (term) => points.reduce((sum, [x, y]) => sum + term(x, y), 0) / points.length;
  const [midX, midY] = [mean((x) => x), mean((_, y) => y)];
  const skew = 2 * mean((x, y) => (x - midX) * (y - midY));
  const angle =
    Math.atan2(
      skew,
      mean((x, y) => (x - midX) ** 2 - (y - midY) ** 2),
    ) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const turned = points.map(([x, y]) => [x * cos + y * sin, y * cos - x * sin]);
  const axes = [WIDTH, HEIGHT].map((size, axis) => {
    const values = turned.map((point) => point[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return { size, middle: (low + high) / 2, zoom: (size - 2 * MARGIN) / (high - low) };
  });
  const zoom = Math.min(LONGEST_EDGE, ...axes.map((axis) => axis.zoom));
  return turned.map((point) =>
    axes.map(({ size, middle }, axis) => size / 2 + zoom * (point[axis] - middle)),
  );
}
