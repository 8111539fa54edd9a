"""Runs the `sh` and `python` blocks of every page, in order, against one real service.

Each page starts in a folder with what `make demo` leaves and with my_project.py. A block under
the line `<!-- not run: REASON -->` only has its syntax checked.
"""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from app.demo.data import generate, prepare
from tests.support.servers import Service
from ugprompt import Client, JobError

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("deploy/**/*.md")])
BLOCK = re.compile(
    r"^(?P<excuse> *<!-- not run: .+ -->\n)? *```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$",
    re.MULTILINE,
)
NOT_CODE = {"csv", "json", "mermaid", "text", "toml", "yaml"}
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("docs-service")) as service:
        yield service.url


def write_molecules(path):
    """Made-up molecules and labels in the columns of MoleculeNet's BBBP, and one bad row."""
    ends = {"": 1, "Cl": 1, "c1ccccc1": 1, "O": 0, "N": 0, "C(=O)O": 0}
    rows = [f"{n}{end},{label},{'C' * n}{end}" for n in range(1, 11) for end, label in ends.items()]
    path.write_text("\n".join(["name,p_np,smiles", *rows, "broken,1,C(C"]))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs-folder")
    random = np.random.default_rng(0)
    prepare(generate(random), folder / "demo", random)
    shutil.copy(Path(__file__).with_name("my_project.py"), folder)
    write_molecules(folder / "BBBP.csv")
    (folder / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\nnoproxy = 127.0.0.1\n")
    return folder


@pytest.fixture
def folder(template, url, tmp_path, monkeypatch):
    shutil.copytree(template, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in [name for name in os.environ if name.startswith("UGPROMPT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UGPROMPT_URL", url)
    monkeypatch.setenv("CURL_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    yield tmp_path
    sys.modules.pop("my_project", None)
    free_names(Client(url))


def free_names(client):
    """Another page may give a model or a deployment the same name."""
    for job in client.jobs.list(None):
        with suppress(JobError):
            client.wait(job)
    for kind in (client.deployments, client.prompts, client.jobs, client.profiles, client.models):
        for resource in kind.list(None):
            kind.delete(resource)


def run_shell(code, state, place):
    """The file `state` carries variables and functions over from block to block."""
    script = f"set -a; source {state}\n{code}\n(export -p; declare -f) > {state}"
    state.touch()
    command = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, f"{place}\n{code}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"


@every_page
def test_the_code_of_a_page_runs(page, folder, url):
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start("code"))
        place, language = f"{page.name}:{line}", block["language"]
        code = textwrap.dedent(block["code"]).replace("http://127.0.0.1:8000", url)
        if language == "python":
            compiled = compile("\n" * line + code, page, "exec")
            if not block["excuse"]:
                exec(compiled, namespace)
        elif language == "sh" and block["excuse"]:
            subprocess.run(["bash", "-n", "-c", code], check=True)
        elif language == "sh":
            assert ":8000" not in code, f"{place} would miss the test's service"
            run_shell(code, folder / ".variables", place)
        else:
            assert language in NOT_CODE, f"{place}: a block of {language!r} would go untested"


@every_page
def test_the_links_of_a_page_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{path}#{anchor}"
