"""Each limit of `keyed_service` at its value, and just past it."""

import io
import json
import zipfile
import zlib
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import numpy as np
import psutil
import pytest

from app.gate import MAX_JSON_BYTES
from tests.support.api import NPZ, keyed_client, ok, post_dataset, refused, unique
from tests.support.jobs import GRAPH, job_when, post_job, predict, stepping
from tests.support.processes import wait_until
from ugprompt.npz import to_bytes

SPARE_BYTES = 2**29


@pytest.fixture(autouse=True)
def capped_memory(keyed_service, embedded_service, owned):
    """A refusal that came after the allocation would be a MemoryError, and so a 500."""
    services = (keyed_service, embedded_service)
    processes = [child for service in services for child in service.family()[0].children()]
    before = [process.rlimit(psutil.RLIMIT_DATA) for process in processes]
    for process, (_, hard) in zip(processes, before, strict=True):
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + SPARE_BYTES, hard))
    yield
    for process, limits in zip(processes, before, strict=True):
        process.rlimit(psutil.RLIMIT_DATA, limits)


def sized(graphs=1, nodes=None, edges=0, features=6):
    nodes = nodes or graphs
    arrays = {"x": np.ones((nodes, features), np.float32), "edge_index": np.zeros((2, edges), int)}
    return to_bytes(arrays | {"ptr": np.array([*range(graphs), nodes])})


def post_npz(client, content, model):
    headers = {"Content-Type": NPZ}
    return client.post("/predict", params={"model": model}, content=content, headers=headers)


@pytest.mark.parametrize("limit", ["graphs", "nodes", "edges", "features"])
def test_the_size_of_graphs_is_limited_in_uploads_and_predictions(
    keyed_service, owner, owned, limit
):
    allowed = getattr(keyed_service.settings, f"max_{limit}")
    assert ok(post_dataset(owner, sized(**{limit: allowed})))[limit] == allowed
    past = sized(**{limit: allowed + 1})
    for response in (post_dataset(owner, past), post_npz(owner, past, owned["model"])):
        assert limit in refused(response, 413, "limit_exceeded")


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    ("path", "media_type", "limit"),
    [
        ("/datasets", "multipart/form-data; boundary=b", 1_000_000),
        ("/predict", NPZ, 800_000),
        ("/predict", "application/json", 100_000),
        ("/v2/models/m/infer", "application/json", 100_000),
        ("/jobs/scoring", "application/json", MAX_JSON_BYTES),
    ],
)
def test_bodies_are_limited_with_or_without_a_declared_length(
    owner, path, media_type, limit, chunked
):
    head = b'--b\r\nContent-Disposition: form-data; name="graphs"; filename="g.npz"\r\n\r\n'

    def post(size):
        body = head.ljust(size - 9) + b"\r\n--b--\r\n"
        content = iter([body]) if chunked else body
        return owner.post(path, content=content, headers={"Content-Type": media_type})

    assert post(limit).status_code == 422
    refused(post(limit + 1), 413, "body_too_large")


def test_an_archive_is_limited_by_what_it_unpacks_to(keyed_service, owner, owned):
    def padded(total):
        file = io.BytesIO(sized())
        with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
            used = sum(member.file_size for member in archive.infolist())
            archive.writestr("padding", bytes(total - used))
        return file.getvalue()

    settings = keyed_service.settings
    for limit, post in [
        (settings.max_unpacked_bytes, lambda content: post_dataset(owner, content)),
        (settings.max_predict_bytes, lambda content: post_npz(owner, content, owned["model"])),
    ]:
        assert ok(post(padded(limit)))
        assert "unpacked" in refused(post(padded(limit + 1)), 413, "limit_exceeded")


def test_a_small_archive_of_gigabytes_is_refused_under_the_default_limits(embedded_service):
    header, packer, megabytes = io.BytesIO(), zlib.compressobj(wbits=-15), 3072
    shape = {"descr": "<f4", "fortran_order": False, "shape": (megabytes * 2**12, 64)}
    np.lib.format.write_array_header_1_0(header, shape)
    # After a full flush, deflated pieces can be repeated without being deflated again.
    start, zeros = (
        packer.compress(piece) + packer.flush(zlib.Z_FULL_FLUSH)
        for piece in (header.getvalue(), bytes(2**20))
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", start + zeros * megabytes + packer.flush())
        member = archive.getinfo("x.npy")
        member.compress_type = zipfile.ZIP_DEFLATED
        member.file_size = header.tell() + megabytes * 2**20
    with embedded_service.client() as client:
        bomb = file.getvalue()
        checkpoint = client.post("/models", files={"checkpoint": ("model.pt", bomb)})
        for response in (post_dataset(client, bomb), post_npz(client, bomb, "any"), checkpoint):
            refused(response, 413, "limit_exceeded")


@pytest.mark.parametrize("path", ["/predict", "/v2/models/m/infer", "/jobs/scoring"])
def test_deeply_nested_json_is_refused(owner, path):
    body = '{"other": ' + "[" * 40_000 + "]" * 40_000 + "}"
    response = owner.post(path, content=body, headers={"Content-Type": "application/json"})
    assert response.status_code in (400, 422)


def test_a_full_queue_refuses_only_its_own_project(keyed_service, owner):
    with keyed_client(keyed_service, unique("project")) as client:
        jobs = [job_when(client, ok(post_job(client, epochs=10_000))["id"], stepping)]
        jobs += [ok(post_job(client)) for _ in range(keyed_service.settings.max_queued_jobs)]
        response = post_job(client)
        other = post_job(owner)
        for job in reversed(jobs):
            client.post(f"/jobs/{job['id']}/cancel")
    refused(response, 429, "queue_full")
    assert response.headers["retry-after"]
    assert other.status_code == 202


def test_predictions_are_shed_while_too_many_wait_and_served_again_afterwards(
    keyed_service, owner, owned
):
    body = json.dumps({"model": owned["model"], "graphs": [GRAPH]}).encode()
    headers = {"Authorization": owner.headers["Authorization"], "Content-Length": len(body)}
    address = keyed_service.url.removeprefix("http://")
    with ExitStack() as stack:

        def is_shed_after_one_more_waits():
            connection = stack.enter_context(closing(HTTPConnection(address, timeout=60)))
            connection.request("POST", "/predict", body[:10], headers)
            return (response := predict(owner, model=owned["model"])).is_error and response

        refused(wait_until(is_shed_after_one_more_waits, seconds=20), 429, "overloaded")
        assert ok(owner.get("/healthz"))
    wait_until(lambda: predict(owner, model=owned["model"]).is_success, seconds=20)
