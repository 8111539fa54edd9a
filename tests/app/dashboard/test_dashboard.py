"""The dashboard in headless Chromium, against a real service that asks for a key."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from safetensors.torch import save

from tests.support import jobs
from tests.support.builders import Stack, random_graphs
from tests.support.servers import Service
from ugprompt.npz import pack, to_bytes

KEY = "a-key-for-the-dashboard-tests"
MARKUP = "<img src=x onerror=alert(1)>"
PATIENCE_MILLISECONDS = 120_000
# Steps long enough that a few of them change predictions, which an audit needs.
HASTY = {"method": "ugprompt", "hyperparameters": {"epochs": 10, "learning_rate": 0.5}}
expect.set_options(timeout=PATIENCE_MILLISECONDS)


@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium")) is None:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def keyed(browser, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("dashboard"), api_key=KEY) as service:
        yield service


@pytest.fixture
def page(browser, keyed):
    """A phone's screen. Any script error, breach of the policy or foreign request fails a test."""
    faults = []
    with browser.new_context(base_url=keyed.url, viewport={"width": 360, "height": 700}) as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda r: keyed.url in r.url or faults.append(r.url))
        page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        yield page
    assert not faults


def sign_in(page, address="/", key=KEY):
    page.goto(address)
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(key)
    page.keyboard.press("Enter")


def press(page, role, name):
    page.get_by_role(role, name=name, exact=True).locator("visible=true").last.press("Enter")


def shows(page, heading):
    """Waits for the heading, and checks that the page fits the screen and took no markup in."""
    expect(page.get_by_role("heading", name=heading).first).to_be_visible()
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("main img").count() == 0


def drop(page, label, path):
    zone = page.get_by_label(label).first
    zone.scroll_into_view_if_needed()
    box, session = zone.bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": box["x"] + 20, "y": box["y"] + 20, "data": data}
        session.send("Input.dispatchDragEvent", event)
    expect(page.get_by_text(path.name)).to_be_visible()


def fill_job_form(page, folder, features=6):
    graphs = pack(random_graphs(64, features)) | {"graph_ids": [MARKUP] * 64}
    model = Stack()
    model.head.bias.zero_()
    (folder / "model.safetensors").write_bytes(save(model.state_dict()))
    (folder / f"{MARKUP}.npz").write_bytes(to_bytes(graphs))
    drop(page, "Checkpoint", folder / "model.safetensors")
    drop(page, re.compile("^Graphs"), folder / f"{MARKUP}.npz")
    for label, value in {"Layers": "gcn", "Activation": "relu", "Pool": "mean"}.items():
        page.get_by_label(label).select_option(value)


def promote(page, name):
    press(page, "button", "Promote")
    expect(page.get_by_role("dialog").get_by_label("Deployment")).to_be_focused()
    page.keyboard.type(name)
    page.keyboard.press("Enter")
    shows(page, name)


def test_from_dropped_files_to_an_audited_deployment_and_back(page, keyed, tmp_path):
    sign_in(page)
    press(page, "link", "New job")
    fill_job_form(page, tmp_path)
    page.get_by_text("More settings").press("Enter")
    page.get_by_label("Config as JSON").fill(json.dumps(HASTY))
    shows(page, "New job")
    press(page, "button", "Start the job")

    shows(page, "Adapted")
    with keyed.client() as api:
        job = api.get(f"/jobs/{page.url.rsplit('/', 1)[1]}").json()
        report, prompt = job["report"], job["prompt"]
        expect(page.locator(".scatter circle")).to_have_count(2 * 64)
        expect(page.locator(".bar")).to_have_count(2 * 3)
        expect(page.locator(".loss")).to_have_count(len(report["curves"]))
        expect(page.get_by_text(report["reason"]).first).to_be_visible()
        with page.expect_download() as download:
            press(page, "button", "Download")
        assert download.value.path().read_bytes() == api.get(f"/prompts/{prompt}/download").content

        press(page, "link", "Audit")
        shows(page, "Audit")
        items = api.get(f"/prompts/{prompt}/audit").json()["items"]
        expect(page.get_by_role("group", name=MARKUP)).to_have_count(len(items))
        for card, item in zip(page.get_by_role("group").all(), items, strict=True):
            expect(card.locator("circle")).to_have_count(item["graph"]["nodes"])
            card.get_by_role("radio").nth(item["after"]).press("Space")
        page.reload()  # the labels stay
        press(page, "button", "Estimate the gain")
        expect(page.get_by_role("status")).to_contain_text(f"Fixed{len(items)}of {len(items)}")

        promote(page, "tox-screen")
        page.goto(f"/#/prompts/{jobs.run_job(api)['prompt']}")
        shows(page, "Prompt")
        promote(page, "tox-screen")
        assert api.get("/deployments/tox-screen").json()["prompt"] != prompt
        page.once("dialog", lambda dialog: dialog.accept())
        press(page, "button", "Roll back")
        expect(page.get_by_text(f"Version 3 serves {prompt}")).to_be_visible()
        assert api.get("/deployments/tox-screen").json()["prompt"] == prompt
    for name in ("Deployments", "Prompts", "Jobs"):
        press(page, "link", name)
        shows(page, name)
        expect(page.locator("tbody tr").first).to_be_visible()


def test_a_running_job_draws_its_losses_as_they_come_and_can_be_cancelled(page, keyed):
    with keyed.client() as api:
        job = jobs.post_job(api, hyperparameters=jobs.ENDLESS).json()
    sign_in(page, f"/#/jobs/{job['id']}")
    four_points = re.compile(r"(\S+ ){3}")
    expect(page.locator(".loss polyline").first).to_have_attribute("points", four_points)
    shows(page, "Running")
    press(page, "button", "Cancel")
    shows(page, "Cancelled")


def test_a_refused_job_shows_the_reason_and_keeps_the_form(page, tmp_path):
    sign_in(page, "/#/jobs/new")
    fill_job_form(page, tmp_path, features=5)
    press(page, "button", "Start the job")
    expect(page.get_by_role("alert")).to_contain_text("5 features")
    expect(page.get_by_text("model.safetensors")).to_be_visible()


def test_a_wrong_key_is_asked_for_again_and_a_key_can_be_forgotten(page):
    sign_in(page, key="wrong")
    expect(page.get_by_text("does not know this key")).to_be_visible()
    sign_in(page)
    shows(page, "Jobs")
    press(page, "button", "Forget key")
    shows(page, "needs a key")


def test_an_address_stays_text(page):
    sign_in(page, f"/#/jobs/{MARKUP}")
    shows(page, "cannot be shown")
    expect(page.get_by_text(MARKUP)).to_be_visible()


def test_the_api_page_lists_every_route_without_a_key(page, keyed):
    page.goto("/docs")
    shows(page, "Predictions")
    with keyed.client() as api:
        paths = api.get("/openapi.json").json()["paths"]
    expect(page.locator(".method")).to_have_count(sum(map(len, paths.values())))
    page.get_by_text("/predict", exact=True).click()
    page.get_by_role("button", name="Prediction", exact=True).click()
    expect(page.locator("#shape-Prediction").get_by_text("scores", exact=True)).to_be_visible()


def test_only_the_dashboards_own_files_are_served(keyed):
    with keyed.client() as api:
        assert "default-src 'none'" in api.get("/").headers["content-security-policy"]
        assert api.get("/static/%2e%2e/__init__.py").status_code == 404
