import { call, get, path } from "../api.js";
import { fill, h } from "../dom.js";
import { count, fileSize } from "../format.js";
import * as ui from "../widgets.js";

const FILES = ["checkpoint", "probe", "graphs", "reference"];
const STORED = ["model", "dataset", "profile"];
const STACK = { conv: "Layers", activation: "Activation", pool: "Pool" };
const TABLE_FILE = /\.(csv|tsv|txt|parquet|pq)(\.gz)?$/i;

export async function submitPage() {
  const lists = ["/methods", ...STORED.map((kind) => `/${kind}s?limit=500`)];
  const [methods, models, datasets, profiles] = (await Promise.all(lists.map(get))).map(
    (page) => page.items,
  );
  const errors = ui.alerts();
  const onsubmit = ui.guarded(errors, async () => {
    const job = await call("POST", "/jobs", request(new FormData(form))).catch(explain);
    location.hash = path`#/jobs/${job.id}`;
  });
  const onchange = () => showWhatApplies(form, methods);
  const form = h(
    "form.stack",
    { onsubmit, onchange },
    h("div.columns", modelCard(models), graphsCard(datasets), referenceCard(profiles)),
    methodCard(methods),
    errors,
    h(
      "div.row",
      h("button.primary", "Start the job"),
      h("span.while-busy", "Uploading and checking…"),
    ),
  );
  onchange();
  return [
    ui.heading("New job", "The model's weights never change. Only a prompt is trained."),
    form,
  ];
}

function modelCard(models) {
  const choices = {
    conv: ["gcn", "gat", "sage", "gin", "graphconv"],
    activation: ["relu", "leaky_relu", "elu", "gelu", "selu", "silu", "tanh", "none"],
    pool: ["mean", "sum", "max", "none"],
  };
  const menu = ([name, label]) =>
    ui.field(label, ui.select(name, [["", "–"], ...choices[name].map((value) => [value])]));
  const describe = (model) => `${model.task} model, ${count(model.features)} features`;
  return ui.card(
    "Model",
    "A file from ugprompt.export, or a state dict.",
    source("model", models, describe, [
      dropZone("checkpoint", "Checkpoint"),
      h("p.note", "For a state dict, describe the stack or add a probe with your own logits."),
      h("div.menus", Object.entries(STACK).map(menu)),
      dropZone("probe", "Probe", "slim"),
    ]),
  );
}

function graphsCard(datasets) {
  const describe = (dataset) => `${count(dataset.graphs)} graphs, ${count(dataset.nodes)} nodes`;
  const featurizations = [
    ["", "–"],
    ["pyg", "PyG's from_smiles"],
    ["ogb", "OGB's smiles2graph"],
  ];
  return ui.card(
    "Target graphs",
    ".npz, .pt, JSON, GraphML, SMILES, or a .zip of tables or a TUDataset.",
    source("dataset", datasets, describe, dropZone("graphs", "Graphs")),
    ui.field("SMILES featurization", ui.select("featurization", featurizations)),
    checkbox("skip_invalid_smiles", "Leave out SMILES that do not parse"),
    checkbox("add_reverse_edges", "Add missing reverse edges"),
  );
}

function referenceCard(profiles) {
  return ui.card(
    "Reference (optional)",
    "Labelled graphs like those the model was trained on. Only a summary is kept.",
    source("profile", profiles, (profile) => profile.model, dropZone("reference", "Reference")),
  );
}

function methodCard(methods) {
  const names = methods.map(({ name }) => [name]);
  const example = '{"seed": 1, "class_prior": [0.8, 0.2], "hyperparameters": {"epochs": 20}}';
  const config = h("textarea", {
    name: "config",
    rows: 4,
    placeholder: example,
    spellcheck: "false",
  });
  return ui.card(
    null,
    null,
    ui.field("Method", ui.select("method", names), h("output", { name: "summary" })),
    checkbox("use_labels", "Use the labels in the target graphs"),
    h(
      "details",
      h("summary", "More settings"),
      ui.field("Config as JSON", config, "It overrides the fields above."),
    ),
  );
}

/** An upload, or in its place something that the service has stored. */
function source(name, stored, describe, upload) {
  const choices = stored.map((item) => [item.id, `${item.name ?? item.id} (${describe(item)})`]);
  const menu = ui.field(
    `Stored ${name}`,
    ui.select(name, [["", "None: upload a file"], ...choices]),
  );
  menu.hidden = !stored.length;
  return [menu, h("fieldset.stack", { name: `${name}_upload` }, upload)];
}

/** The input covers the whole zone, so the browser itself takes drops, clicks and keys. */
function dropZone(name, label, size = "tall") {
  const status = h("span");
  const onchange = () => {
    const [file] = input.files;
    zone.classList.toggle("filled", Boolean(file));
    fill(status, file ? `${file.name}, ${fileSize(file.size)}` : "Drop a file, or choose one");
  };
  const hover = (event) => zone.classList.toggle("over", event.type === "dragenter");
  const events = { onchange, ondragenter: hover, ondragleave: hover, ondrop: hover };
  const input = h("input", { type: "file", name, ...events });
  const zone = h(`label.drop.${size}`, h("b", label), status, input);
  onchange();
  return zone;
}

function checkbox(name, label) {
  return h("label.check", h("input", { type: "checkbox", name }), label);
}

/** What is disabled is hidden, and stays out of the request. */
function showWhatApplies({ elements }, methods) {
  const method = methods.find(({ name }) => name === elements.method.value);
  elements.summary.value = method.summary;
  elements.use_labels.disabled = method.labels !== "optional";
  for (const name of STORED) elements[`${name}_upload`].disabled = Boolean(elements[name].value);
  elements.checkpoint.required = method.needs_model;
  elements.graphs.required = true;
  const files = [...elements.graphs.files, ...elements.reference.files];
  elements.featurization.disabled = !files.some((file) => TABLE_FILE.test(file.name));
  elements.skip_invalid_smiles.disabled = elements.featurization.disabled;
  elements.add_reverse_edges.disabled = !files.length;
}

function request(data) {
  const chosen = (names) => names.filter((name) => data.get(name));
  const values = (names) => Object.fromEntries(chosen(names).map((name) => [name, data.get(name)]));
  const config = { method: data.get("method"), use_labels: data.has("use_labels") };
  const more = parse(data.get("config"));
  const sections = {
    architecture: values(Object.keys(STACK)),
    read: {
      ...values(["featurization"]),
      add_reverse_edges: data.has("add_reverse_edges"),
      skip_invalid_smiles: data.has("skip_invalid_smiles"),
    },
  };
  Object.assign(config, more);
  for (const [name, section] of Object.entries(sections)) {
    if (Object.keys(section).length) config[name] = { ...section, ...more?.[name] };
  }
  const body = new FormData();
  for (const name of FILES) if (data.get(name)?.name) body.set(name, data.get(name));
  for (const name of chosen(STORED)) body.set(name, data.get(name));
  body.set("config", JSON.stringify(config));
  return body;
}

function parse(text) {
  try {
    return JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The config under "More settings" is not JSON: ${error.message}`);
  }
}

/** A refused state dict comes back with what its weights show. */
function explain(error) {
  const shown = error.body?.architecture;
  if (shown) error.message += `\n\nThe weights show: ${JSON.stringify(shown)}`;
  throw error;
}
