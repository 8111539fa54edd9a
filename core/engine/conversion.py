"""Which of PyG's and torch's layers have a fast form, and what it is."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import nn as gnn

from core.engine.attention import Attend
from core.engine.layers import Affine, Attention, MaxPropagation, Propagation
from core.engine.links import Aggregation

NORMS = {"add": "sum", "sum": "sum", "mean": "mean"}


def _weight(linear: Any) -> Tensor:
    return linear.weight.detach().t().contiguous()


def _bias(layer: Any, width: int, like: Tensor) -> Tensor:
    return like.new_zeros(width) if layer.bias is None else layer.bias.detach()


def _affine(linear: Any) -> dict[str, Any]:
    weight = _weight(linear)
    return {"weight": weight, "bias": _bias(linear, weight.shape[1], weight)}


def _norm(conv: Any) -> Any:
    """How a conv sums its messages; None if not as a product with the adjacency."""
    plain = conv.flow == "source_to_target" and isinstance(conv.aggr, str)
    return NORMS.get(conv.aggr) if plain else None


def _gcn(conv: Any, weighted: bool) -> list[Any] | None:
    if _norm(conv) != "sum" or conv.improved:
        return None
    loops = conv.normalize and conv.add_self_loops
    aggregation = Aggregation("symmetric" if conv.normalize else "sum", weighted, loops)
    weight = _weight(conv.lin)
    bias = _bias(conv, weight.shape[1], weight)
    return [Propagation(weight=weight, bias=bias, aggregation=aggregation)]


def _propagation(conv: Any, linear: Any, root: Tensor | None, weighted: bool) -> list[Any] | None:
    if norm := _norm(conv):
        return [Propagation(**_affine(linear), root=root, aggregation=Aggregation(norm, weighted))]
    if conv.flow != "source_to_target" or conv.aggr != "max" or weighted or root is None:
        return None
    return [MaxPropagation(**_affine(linear), root=root)]


def _sage(conv: Any, weighted: bool) -> list[Any] | None:
    if weighted or conv.project or conv.normalize:
        return None
    return _propagation(conv, conv.lin_l, _weight(conv.lin_r) if conv.root_weight else None, False)


def _graph_conv(conv: Any, weighted: bool) -> list[Any] | None:
    return _propagation(conv, conv.lin_rel, _weight(conv.lin_root), weighted)


def _gin(conv: Any, weighted: bool) -> list[Any] | None:
    first, *rest = _parts(conv.nn)
    if weighted or not isinstance(first, nn.Linear | gnn.Linear):
        return None
    own = 1 + float(conv.eps)
    if _norm(conv) == "sum":
        return [
            Propagation(**_affine(first), aggregation=Aggregation("sum", own_weight=own)),
            *rest,
        ]
    layers = _propagation(conv, first, own * _weight(first), False)
    return layers and layers + rest


def _gat(conv: Any, weighted: bool) -> list[Any] | None:
    if weighted or _norm(conv) != "sum" or conv.lin is None or conv.res is not None:
        return None
    weight = _weight(conv.lin)
    by_head = weight.view(len(weight), conv.heads, -1)
    scores = [(by_head * side.detach()).sum(2) for side in (conv.att_src, conv.att_dst)]
    aggregation = Aggregation("sum", one_loop=conv.add_self_loops)
    layer = Attention(
        weight=weight,
        bias=_bias(conv, conv.out_channels * (conv.heads if conv.concat else 1), weight),
        attend=Attend(aggregation, conv.heads, conv.negative_slope),
        concat=conv.concat,
        scores=torch.cat(scores, 1),
    )
    return [layer]


CONVS: dict[type, Callable[[Any, bool], list[Any] | None]] = {
    gnn.GCNConv: _gcn,
    gnn.SAGEConv: _sage,
    gnn.GraphConv: _graph_conv,
    gnn.GINConv: _gin,
    gnn.GATConv: _gat,
}


def _parts(module: Any) -> list[Any]:
    """A module of one input as the layers that it applies in turn, in evaluation mode."""
    if type(module) is nn.Sequential:
        parts = [part for child in module for part in _parts(child)]
    elif type(module) is gnn.MLP and not module.supports_norm_batch:
        parts = []
        for linear, norm in zip(module.lins, module.norms, strict=False):
            after = [module.act, norm] if module.act_first else [norm, module.act]
            parts += [linear, *(part for layer in after if layer for part in _parts(layer))]
        parts += [module.lins[-1]] if module.plain_last else []
    else:
        parts = [module.module if type(module) is gnn.BatchNorm else module]
    return [part for part in parts if type(part) not in (nn.Identity, nn.Dropout)] or [
        nn.Identity()
    ]


def fast_form(module: Any) -> list[Any]:
    """A module of one input as a list of layers, the linear ones in their fast form."""
    linear = (nn.Linear, gnn.Linear)
    return [Affine(**_affine(part)) if type(part) in linear else part for part in _parts(module)]


def gain_and_offset(layer: Any) -> tuple[Tensor, Tensor] | None:
    """What a frozen batch norm does to each column; None for any other layer."""
    if type(layer) is not nn.BatchNorm1d or layer.running_var is None or layer.running_mean is None:
        return None
    gain = (layer.running_var + layer.eps).rsqrt() * (layer.weight if layer.affine else 1)
    return gain, (layer.bias if layer.affine else 0) - layer.running_mean * gain
