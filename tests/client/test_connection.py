"""The client against the real service, through a relay that fails as it is told."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.processes import HOST, free_port
from ugprompt import Client, InputError, ServiceError, UnreachableError, connection

LOSE_ANSWER, CUT_ANSWER = "lose the answer", "send half of the answer"


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        self.server.authorization = self.headers["Authorization"]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if isinstance(fault, int):
            self.send_error(fault)
            return
        del self.headers["Authorization"]
        answer = self.server.service.request(
            self.command, self.path, content=body, headers=dict(self.headers)
        )
        if fault != LOSE_ANSWER:
            self.send_response(answer.status_code)
            self.send_header("Content-Type", answer.headers.get("Content-Type", ""))
            self.send_header("Content-Length", str(len(answer.content)))
            self.end_headers()
            self.wfile.write(answer.content[: len(answer.content) // 2 if fault else None])

    do_GET = do_POST = do_PUT = relay


@pytest.fixture
def relay(embedded_service, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_PAUSE_SECONDS", 0)
    with ThreadingHTTPServer((HOST, 0), Relay) as relay, embedded_service.client() as service:
        relay.service, relay.faults = service, []
        relay.client = Client(f"http://{HOST}:{relay.server_port}", retries=2)
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        yield relay
        relay.shutdown()


def test_a_submission_whose_answer_is_lost_makes_one_job(relay, client, model, source):
    newest = client.submit(model, source[:5])
    relay.faults = [LOSE_ANSWER, 503]
    job = relay.client.submit(model, source[:5])
    assert [each.id for each in client.jobs.list(2)] == [job.id, newest.id]


def test_a_file_is_sent_whole_on_every_try(relay, tmp_path):
    (file := tmp_path / "graphs.jsonl").write_text('{"x": [[1], [2]], "edge_index": []}\n')
    relay.faults = [429]
    assert relay.client.add_dataset(file).nodes == 2


def test_a_rollback_is_never_sent_twice(relay, client, model, job, source, name):
    prompts = [job, *(client.adapt(model, source[:5]) for _ in range(2))]
    for prompt in prompts:
        client.promote(name, prompt)
    relay.faults = [LOSE_ANSWER]
    with pytest.raises(UnreachableError):
        relay.client.rollback(name)
    assert client.deployments.get(name).prompt == prompts[1].prompt


def test_retries_end(relay):
    relay.faults = [502] * 4
    with pytest.raises(ServiceError, match="502 Bad Gateway"):
        relay.client.jobs.list()
    assert relay.faults == [502]


def test_waiting_outlasts_an_outage(relay, client, model, source):
    job = client.submit(model, source[:5])
    relay.faults = [LOSE_ANSWER] * 3 + [502] * 3 + [CUT_ANSWER]
    assert relay.client.wait(job).report is not None


def test_a_broken_download_keeps_the_old_file(relay, job, tmp_path):
    (file := tmp_path / "prompt.safetensors").write_text("old")
    relay.faults = [CUT_ANSWER]
    with pytest.raises(UnreachableError):
        relay.client.download_prompt(job, file)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_local_service_is_not_reached_through_a_proxy(embedded_service, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{HOST}:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    assert "auto" in [method.name for method in Client(embedded_service.url).methods()]


def test_the_url_and_the_key_come_from_the_environment(relay, monkeypatch):
    monkeypatch.setenv("UGPROMPT_URL", f"http://{HOST}:{relay.server_port}")
    monkeypatch.setenv("UGPROMPT_API_KEY", "secret\n")
    Client().methods()
    assert relay.authorization == "Bearer secret"


@pytest.mark.parametrize(
    ("port", "key"), [("80a", "secret"), ("80", "secret\nkey"), ("80", "secret\N{EN DASH}key")]
)
def test_a_mistyped_url_or_key_is_refused_without_showing_the_key(port, key):
    with pytest.raises(InputError) as refusal:
        Client(f"http://{HOST}:{port}", key)
    assert "secret" not in str(refusal.value)
