import { call, download, get, path } from "../api.js";
import { fill, h } from "../dom.js";
import { moment } from "../format.js";
import * as ui from "../widgets.js";
import { reportView } from "./report.js";

export async function promptsPage() {
  const page = await get("/prompts");
  const columns = {
    Prompt: (prompt) => ui.link("prompts", prompt.id),
    Method: (prompt) => prompt.method,
    Model: (prompt) => h("span.id", prompt.model),
    Made: (prompt) => moment(prompt.created_at),
  };
  const none = () =>
    ui.empty("No prompts yet", h("p", "Every job that adapts a model leaves one."));
  return [
    ui.heading("Prompts"),
    page.items.length ? ui.listing("/prompts", page, columns) : none(),
  ];
}

export async function promptPage(_, id) {
  const report = await get(path`/prompts/${id}/report`);
  const errors = ui.alerts();
  const actions = promptActions(id, report, errors);
  return [ui.heading("Prompt", h("span.id", id), actions), errors, reportView(report)];
}

export function promptActions(id, report, errors) {
  const save = () => download(path`/prompts/${id}/download`, `${id}.safetensors`);
  return [
    ui.action("Download", errors, save),
    report.movement?.changed > 0 && h("a.button", { href: path`#/prompts/${id}/audit` }, "Audit"),
    promoteButton(id, errors),
  ];
}

export function promoteButton(prompt, pageErrors) {
  const dialog = h("dialog.card", { "aria-label": "Promote this prompt" });
  const button = ui.action("Promote", pageErrors, async () => {
    const { items } = await get("/deployments?limit=500");
    fill(
      dialog,
      promoteForm(prompt, items, () => dialog.close()),
    ).showModal();
  });
  button.classList.add("primary");
  return [button, dialog];
}

function promoteForm(prompt, deployments, close) {
  const errors = ui.alerts();
  const effect = h("span", "A new name, or one that you have.");
  const oninput = () => {
    const current = deployments.find((deployment) => deployment.name === name.value);
    fill(
      effect,
      current ? `This replaces ${current.prompt} at once.` : "This is a new deployment.",
    );
  };
  const name = h("input", { list: "names", required: true, autocomplete: "off", oninput });
  const onsubmit = ui.guarded(errors, async () => {
    await call("PUT", path`/deployments/${name.value}`, { prompt });
    location.hash = path`#/deployments/${name.value}`;
  });
  return h(
    "form.stack",
    { onsubmit },
    h("h2", "Promote this prompt"),
    ui.field("Deployment", name, effect),
    h(
      "datalist",
      { id: "names" },
      deployments.map((each) => h("option", { value: each.name })),
    ),
    errors,
    h(
      "div.row",
      h("button.primary", "Promote"),
      h("button", { type: "button", onclick: close }, "Close"),
    ),
  );
}
