import { call, get, path } from "../api.js";
import { h } from "../dom.js";
import { count, figure, moment, words } from "../format.js";
import * as ui from "../widgets.js";

const MOST_SIGNALS = 5;

export async function deploymentsPage() {
  const page = await get("/deployments");
  const columns = {
    Name: (deployment) => ui.link("deployments", deployment.name),
    Prompt: (deployment) => ui.link("prompts", deployment.prompt),
    Version: (deployment) => deployment.version,
    Changed: (deployment) => moment(deployment.updated_at),
  };
  const text = "A deployment is a name that points to a prompt. Open a prompt and promote it.";
  const list = page.items.length
    ? ui.listing("/deployments", page, columns)
    : ui.empty("No deployments yet", h("p", text));
  return [ui.heading("Deployments"), list];
}

export async function deploymentPage(_, name) {
  const url = path`/deployments/${name}`;
  const [deployment, history, traffic] = await Promise.all([
    get(url),
    get(`${url}/history`),
    // A rollback must stay possible when this fails.
    get(`${url}/drift`).then(trafficView, (error) => ui.failure(error.message)),
  ]);
  const errors = ui.alerts();
  const rollBack = ui.action("Roll back", errors, async () => {
    if (!confirm(`Point ${name} back to its earlier prompt? Predictions change at once.`)) return;
    await call("POST", `${url}/rollback`);
    ui.reload();
  });
  const columns = {
    Version: (release) => release.version,
    Action: (release) => words(release.action),
    Prompt: (release) => ui.link("prompts", release.prompt),
    When: (release) => moment(release.created_at),
  };
  const detail = [`Version ${deployment.version} serves `, ui.link("prompts", deployment.prompt)];
  return [
    ui.heading(name, detail, deployment.version > 1 && rollBack),
    errors,
    traffic,
    ui.card("History", null, ui.table(columns, history.items)),
  ];
}

function trafficView({ items, drift }) {
  if (!drift) return ui.card("Traffic", "This prompt has no summary of its data to compare with.");
  if (!items) return ui.card("Traffic", "No recent predictions.");
  const figures = [
    ["Recent items", count(items)],
    ["Drift score", drift.score.toFixed(2), `the threshold is ${drift.threshold}`],
  ];
  const columns = {
    Signal: ({ kind, name }) => (kind === "score" ? `score of class ${name}` : name),
    "Fitted mean": (signal) => figure(signal.fitted_mean),
    "Mean now": (signal) => figure(signal.seen_mean),
    Score: (signal) => signal.score.toFixed(2),
  };
  return ui.card(
    ["Traffic ", ui.badge(drift.drifted ? "drifted" : "no drift seen")],
    "Recent requests, against the graphs that the prompt was fitted on.",
    ui.facts(figures, "figures"),
    drift.signals.length > 0 && ui.table(columns, drift.signals.slice(0, MOST_SIGNALS)),
  );
}
