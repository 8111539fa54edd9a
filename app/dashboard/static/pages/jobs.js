import { call, download, get, path, poll } from "../api.js";
import { lossChart } from "../charts.js";
import { fill, h } from "../dom.js";
import { count, duration, moment } from "../format.js";
import * as ui from "../widgets.js";
import { promptActions } from "./prompts.js";
import { reportView } from "./report.js";

const [LIST_MILLISECONDS, JOB_MILLISECONDS] = [2000, 300];
const MOST_POINTS = 600;
const isActive = (job) => ["queued", "running"].includes(job.status);
const methodOf = (job) => job.method ?? "scoring";
const timeOf = (job) => job.started_at && duration(job.started_at, job.finished_at);

export async function jobsPage(signal) {
  const page = await get("/jobs");
  const start = () => h("a.button.primary", { href: "#/jobs/new" }, "New job");
  if (!page.items.length) {
    const text = "Send a trained model and unlabeled graphs. A job trains a small prompt for them.";
    return [ui.heading("Jobs"), ui.empty("No jobs yet", h("p", text), start())];
  }
  // Cells of active jobs are refilled in place, so that focus and selection stay where they are.
  const refills = [];
  const live = (view) => (job) => {
    const cell = h("span", view(job));
    const refill = (latest) => latest.id === job.id && fill(cell, view(latest));
    if (isActive(job)) refills.push(refill);
    return cell;
  };
  poll(signal, LIST_MILLISECONDS, async () => {
    const { items } = await get("/jobs").catch(() => ({ items: [] }));
    for (const job of items) for (const refill of refills) refill(job);
    return items.length > 0 && !items.some(isActive);
  });
  const columns = {
    Job: (job) => ui.link("jobs", job.id),
    Status: live((job) => [ui.badge(job.status), job.status === "running" && progressBar(job)]),
    Method: methodOf,
    Submitted: (job) => moment(job.created_at),
    Time: live(timeOf),
  };
  return [ui.heading("Jobs", null, start()), ui.listing("/jobs", page, columns)];
}

export async function jobPage(signal, id) {
  const job = await get(path`/jobs/${id}`);
  const errors = ui.alerts();
  const title = [`Job: ${methodOf(job)} `, ui.badge(job.status)];
  const head = (...actions) => [ui.heading(title, h("span.id", job.id), actions), errors];
  if (isActive(job)) {
    const cancel = ui.action("Cancel", errors, () => call("POST", path`/jobs/${id}/cancel`));
    return [head(cancel), liveView(signal, job), details(job)];
  }
  if (job.report) {
    return [
      head(job.prompt && promptActions(job.prompt, job.report, errors)),
      reportView(job.report),
      details(job),
    ];
  }
  if (job.kind === "score" && job.status === "succeeded") {
    const save = () => download(path`/jobs/${id}/result`, `${id}.${job.config.format}`);
    return [head(ui.action("Download scores", errors, save)), details(job)];
  }
  return [head(), job.error && ui.failure(job.error), details(job)];
}

function progressBar({ progress: { step, steps } }) {
  return h("progress", { max: steps || 1, value: steps ? step : null, "aria-label": "Progress" });
}

/** The service keeps only a running job's latest losses, so the curves start when the page does. */
function liveView(signal, first) {
  const view = h("section.card.stack");
  const curves = new Map();
  const draw = (job) => {
    const { step, steps, losses } = job.progress;
    for (const [name, value] of Object.entries(losses)) {
      // A job that resumes after a crash goes back to its last saved step.
      let points = (curves.get(name) ?? []).filter(([earlier]) => earlier < step);
      if (points.length > MOST_POINTS) points = points.filter((_, index) => index % 2 === 0);
      curves.set(name, [...points, [step, value]]);
    }
    const doing = steps ? `Step ${count(step)} of ${count(steps)}` : "Working";
    fill(
      view,
      h("h2", job.status === "queued" ? "Waiting for a worker" : doing),
      progressBar(job),
      curves.size > 0 &&
        h(
          "div.losses",
          [...curves].map((curve) => lossChart(...curve)),
        ),
    );
  };
  draw(first);
  poll(signal, JOB_MILLISECONDS, async () => {
    try {
      const job = await get(path`/jobs/${first.id}`);
      if (job.status === first.status) return draw(job);
    } catch (error) {
      if (error.status === 0 || error.status >= 500) {
        fill(view, ui.failure(`${error.message} The job goes on, and this page keeps asking.`));
        return false;
      }
    }
    if (!signal.aborted) ui.reload();
    return true;
  });
  return view;
}

function details(job) {
  const id = (value) => value && h("span.id", value);
  const rows = [
    ["Prompt", ui.link("prompts", job.prompt)],
    ["Model", id(job.model)],
    ["Dataset", id(job.dataset)],
    ["Profile", id(job.profile)],
    ["Submitted", moment(job.created_at)],
    ["Time", !isActive(job) && timeOf(job)],
    ["Attempts", job.attempts > 1 && count(job.attempts)],
  ];
  const config = h(
    "details",
    h("summary", "Config"),
    h("pre", JSON.stringify(job.config, null, 2)),
  );
  return ui.card("Details", null, ui.facts(rows), config);
}
