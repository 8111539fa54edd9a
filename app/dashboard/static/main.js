// Shows the page that the address names. A page is `async (signal, id) => elements`.

import { key } from "./api.js";
import { fill, h } from "./dom.js";
import { auditPage } from "./pages/audit.js";
import { deploymentPage, deploymentsPage } from "./pages/deployments.js";
import { docsPage } from "./pages/docs.js";
import { jobPage, jobsPage } from "./pages/jobs.js";
import { keyPage } from "./pages/key.js";
import { promptPage, promptsPage } from "./pages/prompts.js";
import { submitPage } from "./pages/submit.js";
import { failure, heading, reload } from "./widgets.js";

const ROUTES = [
  [/^\/docs/, docsPage],
  [/^\/#\/jobs$/, jobsPage],
  [/^\/#\/jobs\/new$/, submitPage],
  [/^\/#\/jobs\/([^/]+)$/, jobPage],
  [/^\/#\/prompts$/, promptsPage],
  [/^\/#\/prompts\/([^/]+)$/, promptPage],
  [/^\/#\/prompts\/([^/]+)\/audit(?:\/(\d+))?$/, auditPage],
  [/^\/#\/deployments$/, deploymentsPage],
  [/^\/#\/deployments\/([^/]+)$/, deploymentPage],
];
const main = document.querySelector("main");
const forgetKey = document.querySelector("#forget-key");
let visit = new AbortController();

async function render(address, signal) {
  try {
    const [pattern, page] = ROUTES.find(([pattern]) => pattern.test(address)) ?? [];
    if (!page) throw new Error("There is no such page.");
    const parts = pattern.exec(address).slice(1);
    return await page(signal, ...parts.map((part) => part && decodeURIComponent(part)));
  } catch (error) {
    if (["unauthorized", "forbidden"].includes(error.body?.code)) return keyPage(error);
    const again = h("button", { onclick: reload }, "Try again");
    return [heading("This page cannot be shown", null, again), failure(error.message)];
  }
}

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const address = location.pathname + (location.hash || "#/jobs");
  main.ariaBusy = "true";
  const content = await render(address, signal);
  if (signal.aborted) return;
  fill(main, content).ariaBusy = null;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = address.startsWith(link.getAttribute("href")) ? "page" : null;
  }
  forgetKey.hidden = !key.get();
  const title = main.querySelector("h1");
  document.title = `${title.textContent} · ugprompt`;
  (main.querySelector("[type=password]") ?? title).focus({ preventScroll: true });
  scrollTo(0, 0);
}

forgetKey.addEventListener("click", () => {
  key.forget();
  reload();
});
// A file that misses its field would otherwise replace the page, and the form with it.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.target.type === "file" || event.preventDefault());
}
addEventListener("hashchange", show);
show();
