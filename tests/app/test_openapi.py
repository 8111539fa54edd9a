import json

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests.support.api import adapt, deploy, ok, post_model
from tests.support.builders import Stack

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
EXAMPLES = 8


@pytest.mark.parametrize("mode", list(GenerationMode), ids=lambda mode: mode.value)
def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(api, service, mode):
    job = adapt(api)
    real = {kind: job[kind] for kind in ("model", "dataset", "prompt")}
    real |= {"job": job["id"], "deployment": deploy(api, job["prompt"])["name"]}
    schema = schemathesis.openapi.from_dict(ok(api.get("/openapi.json")))
    operations = [result.ok() for result in schema.get_all_operations()]
    for operation in sorted(operations, key=lambda operation: operation.method == "delete"):
        fuzz(operation, mode, service.url, real)


def fuzz(operation, mode, url, real):
    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode), st.booleans())
    def check(case, made_up):
        if not made_up:  # otherwise nearly every request would end at "not found"
            kind = "deployment" if "{name}" in case.path else case.path.split("/")[1][:-1]
            if case.path_parameters and kind in real:
                case.path_parameters = dict.fromkeys(case.path_parameters, real[kind])
            if isinstance(case.body, dict):
                case.body |= {name: real[name] for name in real.keys() & case.body.keys()}
        case.call_and_validate(base_url=url, checks=CHECKS, timeout=120)

    if mode == GenerationMode.POSITIVE or operation.query or operation.body:
        check()


def test_the_documented_examples_work(api):
    document = ok(api.get("/openapi.json"))
    form = document["components"]["schemas"]["ModelForm"]["properties"]
    config, name = json.loads(form["config"]["examples"][0]), form["name"]["examples"][0]
    ok(post_model(api, Stack(features=8), name, **config))
    content = document["paths"]["/predict"]["post"]["requestBody"]["content"]
    assert len(ok(api.post("/predict", json=content["application/json"]["example"]))["scores"]) == 1
    api.delete(f"/models/{name}")
