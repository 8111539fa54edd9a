"""What cannot be recorded is refused with the reason; what can is left as it was."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, HeteroData
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import ToUndirected

from core.engine import FrozenModel
from core.models import conform, load_model
from core.scoring import score
from tests.support.builders import packed
from tests.support.modules import C, D, build, by_parts, examples, graph
from ugprompt import export
from ugprompt.errors import InputError
from ugprompt.program.export import record


class Around(nn.Module):
    """A conv, then `middle(h, data)`, then a pool and a head."""

    def __init__(self, middle=lambda h, data: h, conv=None):
        super().__init__()
        self.conv, self.middle, self.head = conv or gnn.GCNConv(D, D), middle, nn.Linear(D, C)

    def forward(self, data):
        h = self.middle(self.conv(data.x, data.edge_index), data)
        return self.head(gnn.global_mean_pool(h, data.batch))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def served(tmp_path):
    def scores(module, graphs, **options):
        file = load_model(export(module, examples(), tmp_path / "model", **options))
        return score(FrozenModel(file), None, conform(file.program, packed(graphs)))

    return scores


def own_scores(module, graphs):
    return module(Batch.from_data_list(graphs)).softmax(1).detach().numpy()


def through_a_view(h, data):
    h[:, :2].mul_(2)
    return h


def per_graph(h, data):
    return torch.cat([h[data.batch == i].softmax(0) for i in range(data.num_graphs)])


def detached(h, data):
    with torch.no_grad():
        return h * 2


REFUSALS = {
    "branches on a tensor's values": lambda h, d: h if h.sum() > 0 else -h,
    "reads a tensor's value": lambda h, d: h / h.abs().max().item(),
    "reads a tensor's value into": lambda h, d: h * (int(d.edge_index.max()) > 1000),
    "loop over the graphs": per_graph,
    "NumPy": lambda h, d: torch.from_numpy(np.tanh(h.detach().numpy())),
    "dropout stays on": lambda h, d: F.dropout(h, 0.1),
    "random": lambda h, d: h + torch.randn_like(h),
    "may be random": lambda h, d: h + torch.randn(D),
    "depend on the other graphs": lambda h, d: h - h.mean(0),
    "not the size of an earlier tensor": lambda h, d: h.view(len(h) * 2, -1).view(-1, D),
    "a graph of 300 nodes": lambda h, d: h.relu() if len(h) > 200 else h,
    "a graph of one node": lambda h, d: h.relu() if len(h) == 1 else h,
    "graphs without edges": lambda h, d: h.relu() if len(h) == 4 and not d.num_edges else h,
    r"erfinv at test_export.py:\d+ is not a listed": lambda h, d: h.tanh().mul(0.5).erfinv(),
    "through a view": through_a_view,
    "gets only x": lambda h, d: h + d.pos,
    "no gradient reaches x": detached,
    "NaN": lambda h, d: h.log(),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_cannot_be_recorded_is_refused_with_the_reason(reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        export(Around(REFUSALS[reason]), examples(), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_branch_that_only_the_largest_example_takes_is_refused():
    module = Around(lambda h, data: h.relu() if len(h) > 1000 else h)
    with pytest.raises(InputError, match="largest example"):
        record(module, [*examples(count=9), graph(1200, 50, "plain")])


def test_an_attribute_that_the_service_will_not_have_is_refused():
    graphs = [one.update({"pos": torch.randn(one.num_nodes, D)}) for one in examples()]
    with pytest.raises(InputError, match="another attribute"):
        record(Around(lambda h, data: h if data.pos is None else h + data.pos), graphs)


def test_a_cached_conv_is_refused():
    with pytest.raises(InputError, match="conv has cached=True"):
        record(Around(conv=gnn.GCNConv(D, D, cached=True)), examples())


def test_a_module_that_changes_its_state_is_refused():
    module = Around()
    module.calls = nn.Buffer(torch.zeros(()))
    module.middle = lambda h, data: h * module.calls.add_(1)
    with pytest.raises(InputError, match="overwrites a weight"):
        record(module, examples())


def test_regression_and_heterogeneous_models_are_refused_by_name():
    with pytest.raises(InputError, match="regression"):
        record(Around(), examples(), output="regression")
    with pytest.raises(InputError, match="heterogeneous"):
        record(Around(), [HeteroData({"user": {"x": torch.ones(2, D)}})])


def test_outputs_that_could_each_be_the_scores_need_a_forward(served):
    class TwoHeads(Around):
        def forward(self, data):
            logits = super().forward(data)
            return logits * 2, -logits

    module, graphs = TwoHeads(), examples()
    with pytest.raises(InputError, match="forward=lambda"):
        record(module, graphs)
    scores = served(module, graphs, forward=lambda data: module(data)[1])
    np.testing.assert_allclose(scores, own_scores(lambda d: module(d)[1], graphs), atol=1e-5)


def hooked():
    conv = gnn.GraphConv(D, D)
    conv.register_message_forward_hook(lambda _, args, message: message.clamp(max=6))
    return conv


def reversed_flow():
    return gnn.SAGEConv(D, D, flow="target_to_source")


def with_aggregation_arguments():
    return gnn.SAGEConv(D, D, aggr="softmax", aggr_kwargs={"t": 3.0})


def with_weight_norm():
    return gnn.GINConv(nn.utils.parametrizations.weight_norm(nn.Linear(D, D)))


@pytest.mark.parametrize(
    "conv", [hooked, reversed_flow, with_aggregation_arguments, with_weight_norm]
)
def test_a_known_layer_that_its_arguments_do_not_describe_is_recorded_through(served, conv):
    module = Around(conv=conv())
    graphs = [one.update({"x": 10 * one.x}) for one in examples()]
    np.testing.assert_allclose(served(module, graphs), own_scores(module, graphs), atol=1e-5)


def test_writing_to_a_slice_is_replayed(served):
    def middle(h, data):
        h[:, 0] += 1
        return h

    module, graphs = Around(middle), examples()
    np.testing.assert_allclose(served(module, graphs), own_scores(module, graphs), atol=1e-5)


def test_a_double_precision_module_is_served_in_single(served):
    module, graphs = Around(), examples()
    expected = own_scores(module, graphs)
    np.testing.assert_allclose(served(module.double(), graphs), expected, atol=1e-5)


def test_the_module_and_the_examples_are_left_as_they_were():
    module, graphs = build("ReadoutPerLayer").train(), examples()
    weights = {key: value.clone() for key, value in module.state_dict().items()}
    features = [one.x.clone() for one in graphs]

    record(module, graphs)

    assert all(part.training for part in module.modules())
    assert all(parameter.grad is None for parameter in module.parameters())
    torch.testing.assert_close(module.state_dict(), weights, atol=0, rtol=0)
    torch.testing.assert_close([one.x for one in graphs], features, atol=0, rtol=0)


@pytest.mark.parametrize("ending", [torch.sigmoid, lambda z: (z.sigmoid() + (2 * z).sigmoid()) / 2])
def test_a_final_sigmoid_means_independent_labels(ending, served):
    module, graphs = Around(), examples()
    scores = served(module, graphs, forward=lambda data: ending(module(data)))
    expected = ending(module(Batch.from_data_list(graphs))).detach()
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_a_bare_encoder_has_no_classes(tmp_path):
    model = FrozenModel(
        load_model(export(Around(), examples(), tmp_path / "m", output="embedding"))
    )
    assert (model.program.classes, model.embedding_width) == (None, C)


def test_a_scaler_is_applied_to_raw_features(served):
    module, graphs = build("Tutorial"), examples()
    mean, scale = torch.randn(D), torch.rand(D) + 0.5
    scaler = SimpleNamespace(with_mean=True, with_std=True, mean_=mean, scale_=scale)
    raw = [one.clone().update({"x": one.x * scale + mean}) for one in graphs]
    expected = own_scores(lambda data: by_parts(module, data), graphs)
    np.testing.assert_allclose(served(module, raw, scaler=scaler), expected, atol=1e-5)


def test_undirected_examples_make_an_undirected_model():
    both_ways = [ToUndirected()(one) for one in examples()]
    assert record(Around(), both_ways).program.undirected
    assert not record(Around(), both_ways, undirected=False).program.undirected
    assert not record(Around(), examples()).program.undirected


@pytest.mark.parametrize("form", [lambda graphs: graphs[0], Batch.from_data_list, DataLoader])
def test_examples_may_be_one_graph_a_batch_or_a_loader(form):
    assert record(Around(), form(examples())).program.classes == C
