"""GraphPrompt's link prediction: nodes whose subgraphs are alike are likely to be linked."""

from dataclasses import replace

import torch
from pydantic import Field

from core.engine import Batch, items_of
from core.graphs import Graphs
from core.methods import heads
from core.methods.task import Method, Result, Settings, Task, TrainingSettings
from core.methods.triplets import check_links, draw_triplets, keep_edges, pair_keys
from core.prompts.link_head import LinkHead
from ugprompt.errors import InputError
from ugprompt.program.schema import Program

MAX_HIDDEN_EDGES = 10_000
CALIBRATION = TrainingSettings(
    epochs=200, batch_size=2 * MAX_HIDDEN_EDGES, learning_rate=0.2, weight_decay=0
)


class LinkSettings(Settings):
    hidden_share: float = Field(
        0.1, gt=0, le=0.5, description="Of the edges, which are hidden to calibrate the scores."
    )


def check(program: Program, graphs: Graphs, unit: str) -> None:
    if unit == "subgraphs" or (program.task == "graph" and program.classes is not None):
        raise InputError(
            "Link prediction takes an encoder without a head, or a node classifier, and no `hops`."
        )
    check_links(graphs)


def _hide_links(task: Task, share: float) -> Task:
    """The task of telling some hidden edges from as many unlinked pairs.

    An edge that stayed would put each of its ends in the other's subgraph, and look too likely.
    """
    graphs, whole = task.graphs, Batch.of(task.graphs, torch.device("cpu"))
    # Most graphs list an edge twice, and hiding either listing hides both.
    count = min(max(round(share * graphs.edge_index.shape[1] / 2), 4), MAX_HIDDEN_EDGES)
    node, neighbour, other = draw_triplets(whole, count)
    if not len(node):
        raise InputError(
            "Nearly all nodes are linked, so there are no unlinked pairs to learn from."
        )
    source, target = whole.edge_index
    hidden = pair_keys(node, neighbour, whole.links.size)
    kept = ~torch.isin(pair_keys(source, target, whole.links.size), hidden).numpy()
    pairs = torch.stack([node.repeat(2), torch.cat([other, neighbour])]).numpy()
    graphs = replace(keep_edges(graphs, kept), nodes=None, pairs=pairs)
    labels = torch.arange(2, device=task.model.device).repeat_interleave(len(node))
    items = items_of(task.model, graphs, margin=LinkHead.margin)
    return replace(task, graphs=graphs, items=items, labels=labels)


def train(task: Task, settings: LinkSettings) -> Result:
    hidden = _hide_links(task, settings.hidden_share)
    head = heads.make_head(hidden, LinkHead, ["unlinked", "linked"])
    heads.tune_head(hidden, CALIBRATION, head, heads.embed(hidden, head))
    if task.graphs.pairs is None:  # the report needs some pairs to describe
        task.graphs, task.items = hidden.graphs, hidden.items
    edges = len(hidden.items) // 2
    return Result(head, f"Calibrated on {edges:,} hidden edges and as many unlinked pairs.")


LINK_PREDICTION = Method(
    "GraphPrompt's link prediction: scores `pairs` by the similarity of their 1-hop subgraphs.",
    LinkSettings,
    train,
    labels="unused",
    needs_head=False,
    margin=LinkHead.margin,
    check=check,
)
