"""The functions that a program may call. None touches a file or takes a callable."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric import nn as gnn
from torch_geometric import utils
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.nn.pool.connect.filter_edges import filter_adj
from torch_geometric.nn.pool.select.topk import topk

Function = Callable[..., Any]

# Each of these is listed as torch.NAME and as Tensor.NAME, where torch has it.
_TENSOR_NAMES = """
abs add addmm all amax amin any argmax argmin argsort baddbmm bitwise_and bitwise_not bitwise_or bmm
cat ceil chunk clamp clamp_max clamp_min clip clone concat cos cumsum detach diag_embed diagonal div
einsum eq erf exp expand expand_as expm1 fill flatten flip floor floor_divide full_like gather ge gt
gru_cell index_add index_copy index_fill index_select isfinite isinf isnan le lerp log log10 log1p
log2 log_softmax logical_and logical_not logical_or logit logsumexp lstm_cell lt masked_fill
masked_select matmul max maximum mean min minimum mm movedim mul mv nan_to_num narrow ne neg
new_full new_ones new_zeros nonzero norm ones_like permute pow prod reciprocal relu remainder repeat
repeat_interleave reshape roll round rsqrt scatter scatter_add scatter_reduce select sigmoid sign
sin softmax sort split sqrt square squeeze stack std sub sum swapaxes t tanh tile topk transpose
true_divide unbind unflatten unsqueeze var view view_as where zeros_like __and__ __floordiv__
__invert__ __or__ __rdiv__ __rpow__ __rsub__
"""
_FUNCTIONAL_NAMES = """
batch_norm celu cosine_similarity elu embedding gelu glu group_norm hardsigmoid hardswish hardtanh
layer_norm leaky_relu linear log_softmax logsigmoid mish multi_head_attention_forward normalize
one_hot pad prelu relu6 rms_norm scaled_dot_product_attention selu silu softmax softplus softsign
"""
# These make a tensor from nothing, so the interpreter tells them the device.
FACTORIES = ("arange", "full", "ones", "zeros")

# PyG's helpers read sizes out of tensors and branch on them, so each is recorded as one step.
GRAPH_FUNCTIONS: dict[str, Function] = {
    "global_add_pool": gnn.global_add_pool,
    "global_max_pool": gnn.global_max_pool,
    "global_mean_pool": gnn.global_mean_pool,
    "pyg.add_remaining_self_loops": utils.add_remaining_self_loops,
    "pyg.add_self_loops": utils.add_self_loops,
    "pyg.coalesce": utils.coalesce,
    "pyg.degree": utils.degree,
    "pyg.filter_adj": filter_adj,
    "pyg.gcn_norm": gcn_norm,
    "pyg.get_laplacian": utils.get_laplacian,
    "pyg.remove_self_loops": utils.remove_self_loops,
    "pyg.scatter": utils.scatter,
    "pyg.softmax": utils.softmax,
    "pyg.sort_edge_index": utils.sort_edge_index,
    "pyg.to_dense_adj": utils.to_dense_adj,
    "pyg.to_dense_batch": utils.to_dense_batch,
    "pyg.topk": topk,
}


def _with_item(tensor: Tensor, index: Any, value: Any) -> Tensor:
    changed = tensor.clone()
    changed[index] = value
    return changed


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.type_as(tensor.new_empty(0, dtype=dtype))


def _graph_softmax(
    src: Tensor, index: Any = None, ptr: Any = None, num_nodes: Any = None, dim: int = 0
) -> Tensor:
    src.size(dim)  # PyG makes a list of length `dim` without checking it
    return utils.softmax(src, index, ptr, num_nodes, dim)


def _recurrent(
    function: Function,
    gates: int,
    x: Tensor,
    state: Any,
    weights: list[Tensor],
    bias: bool,
    depth: int,
    dropout: float,
    training: bool,
    both_ways: bool,
    batch_first: bool,
) -> Any:
    states = state if isinstance(state, tuple | list) else [state]
    width, ways = states[0].shape[2], 2 if both_ways else 1
    shapes = [
        shape
        for layer in range(min(depth, len(weights)))
        for _ in range(ways)
        for shape in (
            (gates * width, ways * width if layer else x.shape[2]),
            (gates * width, width),
            *[(gates * width,)] * (2 if bias else 0),
        )
    ]
    shapes += [(depth * ways, x.shape[0 if batch_first else 1], width)] * len(states)
    # The kernels trust these shapes, and crash the process on wrong ones.
    if not x.numel() or not width or [tensor.shape for tensor in (*weights, *states)] != shapes:
        raise ValueError("a recurrent layer's weights do not fit its input")
    # cuDNN has a backward pass only in training mode, which without dropout computes the same.
    return function(x, state, weights, bias, depth, 0.0, True, both_ways, batch_first)


FUNCTIONS: dict[str, Function] = {
    **{
        prefix + name: getattr(owner, name)
        for prefix, owner in (("", torch), ("Tensor.", Tensor))
        for name in _TENSOR_NAMES.split()
        if hasattr(owner, name)
    },
    **{name: getattr(torch, name) for name in FACTORIES},
    **{name: getattr(F, name) for name in _FUNCTIONAL_NAMES.split() if hasattr(F, name)},
    **GRAPH_FUNCTIONS,
    "cast": _cast,
    "getitem": operator.getitem,
    "gru": partial(_recurrent, torch.gru, 3),
    "lstm": partial(_recurrent, torch.lstm, 4),
    "pyg.softmax": _graph_softmax,
    "setitem": _with_item,
    "size": Tensor.size,
}
