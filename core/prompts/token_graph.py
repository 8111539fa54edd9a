"""All-in-One's prompt (Sun and others, 2023): a small learned graph joins each input graph."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from core.engine import Batch, Features, FrozenModel, Links, Output, SparseMatrix
from core.engine.sparse import Pattern
from ugprompt.prompts import Adapter

# The links among tokens, which every graph gets, grow with the square of their number.
MAX_TOKENS = 64
# The logits of 0.3 and of 0.8.
TOKEN_LINK = math.log(0.3 / 0.7)
NODE_LINK = math.log(0.8 / 0.2)


class TokenGraph(Adapter):
    """Tokens T [n, d] become nodes of each graph, and take part in its pooling.

    Two tokens are linked where sigmoid(t . t') >= 0.3, and a token sends to a node where
    sigmoid(t . x) >= 0.8. New edges have weight 1, and attributes of 0.
    """

    kind = "token_graph"
    margin = 1  # the grown graph is normalized again, which takes its outermost nodes' degrees

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(count, width)))

    def settings(self) -> dict[str, Any]:
        return {"width": self.tokens.shape[1], "count": self.tokens.shape[0]}

    def forward(self, model: FrozenModel, batch: Batch, x: Features | None = None) -> Output:
        x = model.features(batch) if x is None else x
        count, device = len(self.tokens), self.tokens.device
        size = batch.links.size + batch.count * count
        # Each graph's tokens follow its own nodes.
        ptr = batch.ptr + count * torch.arange(batch.count + 1, device=device)
        token_rows = ptr[1:, None] + torch.arange(-count, 0, device=device)
        rows = torch.arange(batch.links.size, device=device).add_(batch.batch, alpha=count)

        is_token = torch.zeros(size, count, device=device)
        is_token[token_rows] = torch.eye(count, device=device)
        prompted = _spread(x, rows, size).plus(is_token, self.tokens)
        raw = prompted if model.program.marks.prompt == "x" else _spread(batch.x, rows, size)
        nodes = rows if batch.nodes is None else rows[batch.nodes]
        grown = Batch(raw, ptr, self._links(batch, x, rows, token_rows, size), nodes)
        output = model.run(grown, prompted)
        return output._replace(nodes=output.nodes.index_select(0, rows))

    @torch.no_grad()
    def _links(
        self, batch: Batch, x: Features, rows: Tensor, token_rows: Tensor, size: int
    ) -> Links:
        tokens = self.tokens.detach()
        linked = (tokens @ tokens.t() >= TOKEN_LINK).fill_diagonal_(False).nonzero()
        inner = (token_rows[:, 0, None] + linked.t()[:, None]).flatten(1)
        node, token = (x.project(tokens.t()) >= NODE_LINK).nonzero().unbind(1)
        first_token = token_rows[:, 0].index_select(0, batch.batch.index_select(0, node))
        cross = torch.stack([first_token + token, rows.index_select(0, node)])
        index, attr, weight = batch.links.edges()
        added = inner.shape[1] + cross.shape[1]
        if attr is not None:
            attr = torch.cat([attr, attr.new_zeros(added, *attr.shape[1:])])
        if weight is not None:
            weight = torch.cat([weight, weight.new_ones(added)])
        return Links(torch.cat([rows.take(index), inner, cross], 1), size, attr, weight)


def _spread(x: Features, rows: Tensor, size: int) -> Features:
    """Puts the rows of x at the ascending positions `rows`, among `size` rows of zeros."""

    def spread(values: Tensor) -> Tensor:
        return values.new_zeros(size, *values.shape[1:]).index_copy_(0, rows, values)

    if not x.sparse:
        return Features(spread(x.dense()))
    pattern = x.base.pattern
    ends = spread(pattern.starts.diff()).cumsum(0, dtype=torch.int32)
    starts = torch.cat([ends.new_zeros(1), ends])
    base = SparseMatrix(Pattern(starts, pattern.columns, x.shape[1]), x.base.values)
    terms = list(x.terms)
    if x.offset is not None:
        terms.append((x.offset.new_ones(len(rows), 1), x.offset[None]))
    return Features(base, x.gain, None, tuple((spread(mix), tokens) for mix, tokens in terms))
