import json
import stat
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import adapt, deploy, keyed_client, ok, refused, unique
from tests.support.backends import Postgres, Redis
from tests.support.jobs import GRAPH, predict
from tests.support.processes import wait_until
from tests.support.servers import SERVER, Service, Worker

NEW_CONNECTION = {"Connection": "close"}


def command(*arguments):
    return subprocess.run([SERVER, *map(str, arguments)], capture_output=True, text=True)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_help_imports_no_torch():
    code = "import sys, app.cli; sys.exit('torch' in sys.modules or 'sqlalchemy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert "serve" in command("--help").stdout


def test_a_port_in_use_is_not_shared(keyed_service, tmp_path):
    result = command("serve", "--port", keyed_service.url.split(":")[-1], "--data-dir", tmp_path)
    assert result.returncode == 1
    assert "Cannot listen" in result.stderr


def test_keys_are_not_made_in_a_folder_that_no_service_uses(tmp_path):
    assert "--data-dir" in command("keys", "create", "--data-dir", tmp_path / "typo").stderr
    assert not (tmp_path / "typo").exists()


def test_metrics_add_up_over_the_processes(keyed_service, owned):
    with keyed_service.client() as client:
        client.headers.update(NEW_CONNECTION)

        def count():
            families = text_string_to_metric_families(client.get("/metrics").text)
            labels = {"route": "/prompts/{id}", "method": "GET", "status": "200"}
            samples = [sample for family in families for sample in family.samples]
            return sum(s.value for s in samples if s.labels == labels and s.name.endswith("count"))

        before = count()
        for _ in range(30):
            ok(client.get(f"/prompts/{owned['prompt']}"))
        wait_until(lambda: count() == before + 30, seconds=20)


def test_every_process_serves_a_promotion_at_once(keyed_service, owned):
    with keyed_service.client() as client:
        client.headers.update(NEW_CONNECTION)
        name = unique("screen")
        for prompt in [owned["prompt"], adapt(client)["prompt"]] * 2:
            deploy(client, prompt, name)
            assert {ok(predict(client, deployment=name))["prompt"] for _ in range(12)} == {prompt}


def test_an_api_process_that_dies_is_replaced(keyed_service):
    def listening():
        return {
            process
            for process in keyed_service.family()
            if not is_gone(process)
            and any(link.status == psutil.CONN_LISTEN for link in process.net_connections())
        }

    victim, survivor = listening()
    victim.kill()
    wait_until(lambda: not victim.is_running() and len(listening()) == 2)
    assert survivor in listening()
    with keyed_service.client() as client:
        assert all(client.get("/jobs", headers=NEW_CONNECTION).is_success for _ in range(20))


def test_a_keyless_service_closes_with_its_first_key_and_stays_closed(tmp_path):
    with Service(tmp_path) as service, service.client() as client:
        folder = ("--data-dir", service.settings.data_dir)
        secret = command("keys", "create", "--project", "lab", *folder).stdout.strip()
        headers = {"Authorization": f"Bearer {secret}"}
        assert ok(client.get("/jobs", headers=headers))
        refused(client.get("/jobs"), 401, "unauthorized")
        key_id, project, *_ = command("keys", "list", *folder).stdout.split()
        assert project == "lab"
        stored = service.settings.data_dir.glob("ugprompt.db*")
        assert not any(secret.encode() in path.read_bytes() for path in stored)
        assert command("keys", "revoke", key_id, *folder).returncode == 0
        wait_until(lambda: client.get("/jobs", headers=headers).status_code == 401, seconds=30)
        refused(client.get("/jobs"), 401, "unauthorized")

        family = service.family()
        service.popen.kill()
        wait_until(lambda: all(map(is_gone, family)), seconds=30)


def test_a_service_beyond_loopback_makes_a_key_and_drains_on_sigterm(tmp_path):
    service = Service(tmp_path)
    service.command[service.command.index("--host") + 1] = "0.0.0.0"
    with service, service.client() as client:
        refused(client.get("/jobs"), 401, "unauthorized")
        file = service.settings.data_dir / "api-key"
        secret, log = file.read_text().strip(), service.log.read_text()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert str(file) in log
        assert secret not in log
        client.headers["Authorization"] = f"Bearer {secret}"
        body = json.dumps({"prompt": adapt(client)["prompt"], "graphs": [GRAPH]}).encode()

        headers = {"Authorization": f"Bearer {secret}", "Content-Length": len(body)}
        with closing(HTTPConnection(service.url.removeprefix("http://"), timeout=60)) as connection:
            connection.request("POST", "/predict", body[:10], headers)
            ok(client.get("/healthz"))  # by now the server has begun the request above
            service.popen.terminate()
            wait_until(lambda: not service.ready())
            connection.send(body[10:])
            assert connection.getresponse().status == 200
        assert service.popen.wait(60) == 0


def test_loaded_prompts_are_served_while_postgres_and_redis_are_down(tmp_path):
    with Postgres() as postgres, Redis() as redis:
        urls = {"database_url": postgres.new_database(), "broker_url": redis.new_database()}
        with (
            Worker(tmp_path, **urls),
            Service(tmp_path, **urls) as service,
            keyed_client(service, "lab") as client,
        ):
            name = deploy(client, adapt(client)["prompt"])["name"]
            expected = ok(predict(client, deployment=name))
            redis.stop()
            postgres.stop()
            for chore in ("Keyring.refresh", "Catalog.refresh"):
                wait_until(lambda chore=chore: f"{chore} failed" in service.log.read_text())
            assert ok(predict(client, deployment=name)) == expected
            assert ok(client.get("/healthz"))
            assert "ugprompt_database_up 0" in client.get("/metrics").text
            for path in ("/readyz", "/jobs"):
                refused(client.get(path), 503, "unavailable")

            postgres.start().wait()
            wait_until(service.ready)
            wait_until(lambda: ok(client.get(f"/deployments/{name}/drift"))["items"] == 2)
