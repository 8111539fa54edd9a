import numpy as np
import pytest
from tritonclient import http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.api import as_json, deploy, ok, refused
from tests.support.builders import random_graphs
from ugprompt.npz import pack

GRAPHS = random_graphs(5)


@pytest.fixture
def triton(service):
    with http.InferenceServerClient(service.url.removeprefix("http://")) as client:
        yield client


@pytest.fixture(scope="module")
def name(api, adapted):
    return deploy(api, adapted["prompt"])["name"]


def inputs(graphs, binary=True):
    return [
        http.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary
        )
        for name, array in pack(graphs).items()
        if name in ("x", "edge_index", "ptr")
    ]


def test_tritons_client_finds_the_server_and_its_deployments(triton, name):
    assert triton.is_server_live()
    assert triton.is_server_ready()
    assert triton.get_server_metadata()["name"] == "ugprompt"
    assert triton.is_model_ready(name)
    assert not triton.is_model_ready("other")
    metadata = triton.get_model_metadata(name)
    assert metadata["inputs"][0] == {"name": "x", "datatype": "FP32", "shape": [-1, 6]}
    assert metadata["outputs"][0]["shape"] == [-1, 3]


@pytest.mark.parametrize("binary", [True, False])
def test_tritons_client_gets_what_predict_answers(api, triton, name, binary):
    request = {"deployment": name, "graphs": as_json(GRAPHS), "include_base": True}
    expected = ok(api.post("/predict", json=request))
    result = triton.infer(name, inputs(GRAPHS, binary), request_id="r1")
    np.testing.assert_allclose(result.as_numpy("scores"), expected["scores"], atol=1e-6)
    assert result.as_numpy("labels").tolist() == expected["labels"]
    assert result.get_response()["id"] == "r1"
    chosen = [http.InferRequestedOutput("base_scores")]
    base = triton.infer(name, inputs(GRAPHS, binary), outputs=chosen).as_numpy("base_scores")
    np.testing.assert_allclose(base, expected["base_scores"], atol=1e-6)


def test_tritons_client_shows_the_cause_of_a_refusal(triton, name):
    with pytest.raises(InferenceServerException, match="4 features"):
        triton.infer(name, inputs(random_graphs(2, features=4)))


@pytest.mark.parametrize(
    "fault",
    [{"data": [0, 0.5]}, {"data": [0]}, {"data": None}, {"name": "x"}, {"datatype": "BYTES"}],
)
def test_a_tensor_must_be_what_it_claims(api, name, fault):
    x = {"name": "x", "shape": [1, 6], "datatype": "FP32", "data": [0] * 6}
    edges = {"name": "edge_index", "shape": [2, 1], "datatype": "INT64", "data": [0, 0]}
    path = f"/v2/models/{name}/infer"
    assert ok(api.post(path, json={"inputs": [x, edges]}))
    refused(api.post(path, json={"inputs": [x, edges | fault]}), 422, "invalid_input")
