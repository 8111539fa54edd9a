import os

import pytest
import torch

from ugprompt import Client

pytest_plugins = ["tests.support.servers"]

# Tests run side by side, on small inputs.
torch.set_num_threads(1)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(params=[1, 2], ids=["kernels", "torch"])
def threads(request):
    """With several threads the engine runs on torch, as it does on a GPU."""
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def client(embedded_service):
    with Client(embedded_service.url) as client:
        yield client


def pytest_collection_modifyitems(config, items):
    if not torch.cuda.is_available():
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("cuda")])
        items[:] = [item for item in items if not item.get_closest_marker("cuda")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every server, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report
