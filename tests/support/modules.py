"""Models in the styles that people write, and graphs of the kind that each takes."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric import utils
from torch_geometric.data import Data
from torch_geometric.nn import global_add_pool, global_max_pool, global_mean_pool

D, H, C, EDGE = 6, 8, 3, 4
ATOM_CODES, BOND_CODES = (9, 4, 5), (3, 2)
MODULES = {}


def graph(nodes, edges, kind):
    data = Data(x=torch.randn(nodes, D), edge_index=torch.randint(nodes, (2, edges)))
    if kind == "attributes":
        data.edge_attr = torch.randn(edges, EDGE)
    if kind == "weights":
        data.edge_weight = torch.rand(edges) + 0.1
    if kind == "molecules":
        data.x, data.edge_attr = codes(nodes, ATOM_CODES), codes(edges, BOND_CODES)
    if kind == "elements":
        data.x, data.edge_attr = codes(nodes, [9])[:, 0], codes(edges, [3])[:, 0]
    if kind == "mixed":
        data.x[:, :1] = codes(nodes, [9])
    if kind == "counts":
        data.x = codes(nodes, [3] * D)
    return data


def codes(rows, counts):
    return torch.stack([torch.randint(count, (rows,)) for count in counts], 1)


def examples(kind="plain", count=6):
    return [graph(nodes, 2 * nodes, kind) for nodes in torch.randint(3, 15, (count,)).tolist()]


def takes(kind, call=lambda module, data: module(data)):
    """Registers a class with its kind of graph, and with how a user gets its logits."""

    def register(cls):
        cls.kind, cls.logits = kind, call
        MODULES[cls.__name__] = cls
        return cls

    return register


def build(name):
    torch.manual_seed(0)
    module = MODULES[name]().eval()
    for part in module.modules():
        if isinstance(part, nn.BatchNorm1d):
            part.running_mean.normal_(std=0.3)
            part.running_var.uniform_(0.5, 2)
    return module


def mlp(width_in, width_out):
    layers = nn.Linear(width_in, H), nn.BatchNorm1d(H), nn.ReLU(), nn.Linear(H, width_out)
    return nn.Sequential(*layers)


def by_parts(module, data):
    return module(data.x, data.edge_index, data.batch)


@takes("plain", by_parts)
class Tutorial(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2, self.lin = gnn.GCNConv(D, H), gnn.GCNConv(H, H), nn.Linear(H, C)

    def forward(self, x, edge_index, batch):
        x = self.conv2(self.conv1(x, edge_index).relu(), edge_index)
        return self.lin(F.dropout(global_mean_pool(x, batch), 0.5, self.training))


@takes("plain")
class AttentionOnNodes(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = gnn.GATConv(D, H, 2, dropout=0.6), gnn.GATConv(2 * H, C, 3, False)

    def forward(self, data):
        x = F.elu(self.first(data.x, data.edge_index))
        return F.log_softmax(self.last(x, data.edge_index), dim=1)


@takes("weights", lambda m, d: m(d.x, d.edge_index, d.edge_weight, d.batch))
class Weighted(nn.Module):
    def __init__(self):
        super().__init__()
        self.gcn, self.conv = gnn.GCNConv(D, H), gnn.GraphConv(H, H, aggr="mean")
        self.activation, self.head = nn.ReLU(inplace=True), nn.Linear(H, C)

    def forward(self, x, edge_index, edge_weight=None, batch=None):
        x = self.activation(self.gcn(x, edge_index, edge_weight=edge_weight))
        return self.head(global_add_pool(self.conv(x, edge_index, edge_weight), batch))


@takes("plain", lambda module, data: module(data)[1])
class EmbeddingAndLogits(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = gnn.SAGEConv((-1, -1), H), mlp(2 * H, C)

    def forward(self, data):
        x = self.conv(data.x, data.edge_index).tanh()
        pooled = torch.cat([global_mean_pool(x, data.batch), global_max_pool(x, data.batch)], -1)
        return pooled, self.head(pooled)


class Gated(gnn.MessagePassing):
    def __init__(self, width):
        super().__init__(aggr="add")
        self.gate, self.own = nn.Linear(2 * width, width), nn.Parameter(torch.randn(width))

    def forward(self, x, edge_index):
        edge_index, _ = utils.add_self_loops(edge_index, num_nodes=x.size(0))
        degree = utils.degree(edge_index[1], x.size(0), dtype=x.dtype).pow(-0.5)
        degree[degree == float("inf")] = 0
        return self.propagate(edge_index, x=x, norm=degree[edge_index[0]]) + self.own * x

    def message(self, x_i, x_j, norm):
        return norm.view(-1, 1) * self.gate(torch.cat([x_i, x_j], 1)).sigmoid() * x_j


@takes("plain")
class CustomMessages(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.pool, self.head = Gated(D), global_max_pool, nn.Linear(D, C)

    def forward(self, data):
        return self.head(self.pool(self.conv(data.x, data.edge_index), data.batch))


@takes("plain")
class JumpingKnowledge(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(gnn.GINConv(mlp(w, H), train_eps=True) for w in (D, H, H))
        self.jump, self.head = gnn.JumpingKnowledge("lstm", H, 3), nn.Linear(H, C)

    def forward(self, data):
        layers = [data.x]
        for conv in self.convs:
            layers.append(conv(layers[-1], data.edge_index).relu())
        return self.head(global_add_pool(self.jump(layers[1:]), data.batch))


@takes("plain")
class ReadoutPerLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(gnn.GINConv(gnn.MLP([w, H, H])) for w in (D, H))
        self.heads = nn.ModuleList(nn.Linear(H, C) for _ in self.convs)

    def forward(self, data):
        score = 0
        for conv, head in zip(self.convs, self.heads, strict=True):
            data.x = conv(data.x, data.edge_index).relu()
            score += head(utils.scatter(data.x, data.batch, reduce="mean"))
        return score


@takes("plain", by_parts)
class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(D, H), nn.Linear(H, 1)
        self.convs = nn.ModuleList(gnn.SAGEConv(H, H, aggr="max") for _ in range(2))
        self.norms = nn.ModuleList([gnn.GraphNorm(H), gnn.LayerNorm(H)])

    def forward(self, x, edge_index, batch):
        x = self.embed(x)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = x + F.gelu(norm(conv(x, edge_index), batch))
        return self.head(global_mean_pool(x, batch)).squeeze().sigmoid()


class CodeEncoder(nn.Module):
    def __init__(self, counts):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(count, H) for count in counts)

    def forward(self, codes):
        total = 0
        for column in range(codes.shape[1]):
            total += self.tables[column](codes[:, column])
        return total


@takes("molecules")
class VirtualNode(nn.Module):
    def __init__(self, atoms=ATOM_CODES, bonds=BOND_CODES, classes=C):
        super().__init__()
        self.embed, self.bonds = CodeEncoder(atoms), CodeEncoder(bonds)
        self.virtual, self.update = nn.Embedding(1, H), mlp(H, H)
        self.convs = nn.ModuleList(gnn.GINEConv(mlp(H, H)) for _ in range(2))
        self.head = nn.Linear(H, classes)

    def forward(self, data):
        edge_index, batch = data.edge_index, data.batch
        virtual = self.virtual(torch.zeros(batch[-1].item() + 1).to(edge_index.dtype))
        x = self.embed(data.x)
        for conv in self.convs:
            x = x + virtual[batch]
            h = F.relu(conv(x, edge_index, self.bonds(data.edge_attr)))
            h += x
            virtual, x = self.update(global_add_pool(x, batch) + virtual), h
        return self.head(global_mean_pool(x, batch))


@takes("elements", lambda m, d: m(d.x, d.edge_index, d.edge_attr, d.batch))
class Pna(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.bonds, self.head = nn.Embedding(9, H), nn.Embedding(3, EDGE), mlp(H, C)
        ways = ["mean", "min", "max", "std"], ["identity", "amplification", "attenuation"]
        degrees = torch.tensor([1, 5, 7, 2])
        self.conv = gnn.PNAConv(H, H, *ways, degrees, EDGE, towers=2, post_layers=2, act="elu")
        self.norm = gnn.BatchNorm(H)

    def forward(self, x, edge_index, edge_attr, batch):
        x = self.conv(self.embed(x), edge_index, self.bonds(edge_attr))
        return self.head(global_add_pool(self.norm(x).relu(), batch))


@takes("mixed")
class CodesBesideNumbers(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.embed = nn.Embedding(9, H), nn.Linear(H + D - 1, H)
        self.conv, self.head = gnn.GCNConv(H, H), nn.Linear(H, C)

    def forward(self, data):
        x = torch.cat([self.table(data.x[:, 0].long()), data.x[:, 1:]], 1)
        x = self.conv(self.embed(x), data.edge_index).relu()
        return self.head(global_mean_pool(x, data.batch))


@takes("counts")
class IntegerFeatures(Tutorial):
    def forward(self, data):
        return super().forward(data.x.float(), data.edge_index, data.batch).softmax(-1)


@takes("attributes")
class Gps(nn.Module):
    def __init__(self):
        super().__init__()
        self.lin, self.head = nn.Linear(D, H), nn.Linear(H, C)
        self.conv = gnn.GPSConv(H, gnn.GINEConv(mlp(H, H), edge_dim=EDGE), heads=2, dropout=0.1)

    def forward(self, data):
        x = self.conv(self.lin(data.x), data.edge_index, data.batch, edge_attr=data.edge_attr)
        return self.head(global_add_pool(x, data.batch))


@takes("attributes")
class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = gnn.TransformerConv(D, H // 2, heads=2, beta=True, edge_dim=EDGE)
        self.norm, self.head = nn.LayerNorm(H), nn.Linear(H, C)
        self.pool = gnn.AttentionalAggregation(nn.Linear(H, 1))

    def forward(self, data):
        x = self.norm(self.conv(data.x, data.edge_index, data.edge_attr))
        return self.head(self.pool(x, data.batch))


@takes("attributes", lambda module, data: module(data)["logits"])
class GatV2(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.act = gnn.GATv2Conv(D, H, 2, edge_dim=EDGE), nn.PReLU()
        self.pool, self.head = gnn.MultiAggregation(["mean", "softmax"]), nn.Linear(4 * H, C)

    def forward(self, data):
        x = self.act(self.conv(data.x, data.edge_index, data.edge_attr))
        return {"nodes": x, "logits": self.head(self.pool(x, data.batch, dim_size=data.num_graphs))}


@takes("attributes")
class SetToSet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.gru = gnn.NNConv(D, D, mlp(EDGE, D * D), aggr="mean"), nn.GRU(D, D)
        self.pool, self.head = gnn.Set2Set(D, processing_steps=3), nn.Linear(2 * D, C)

    def forward(self, data):
        message = self.conv(data.x, data.edge_index, data.edge_attr).relu()
        x, _ = self.gru(message.unsqueeze(0), data.x.unsqueeze(0))
        return self.head(self.pool(x.squeeze(0), data.batch))


@takes("plain")
class TopK(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList([gnn.GraphConv(D, H), gnn.GraphConv(H, H)])
        self.pools = nn.ModuleList([gnn.TopKPooling(H, 0.8), gnn.SAGPooling(H, 0.5)])
        self.head = nn.Linear(H, C)

    def forward(self, data):
        x, edge_index, batch, readouts = data.x, data.edge_index, data.batch, []
        for conv, pool in zip(self.convs, self.pools, strict=True):
            x = F.softsign(conv(x, edge_index))
            x, edge_index, _, batch, _, _ = pool(x, edge_index, None, batch)
            readouts.append(global_max_pool(x, batch))
        return self.head(sum(readouts))


@takes("plain")
class Propagated(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp, self.spread = gnn.MLP([D, H, C]), gnn.APPNP(K=3, alpha=0.1)

    def forward(self, data):
        return self.spread(self.mlp(F.normalize(data.x)), data.edge_index)


@takes("plain")
class DenseAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = gnn.TAGConv(D, H, K=2), nn.Linear(H, C)
        self.block = nn.TransformerEncoderLayer(H, 2, H, batch_first=True)

    def forward(self, data):
        x, mask = utils.to_dense_batch(self.conv(data.x, data.edge_index), data.batch)
        x = self.block(x, src_key_padding_mask=~mask) * mask.unsqueeze(-1)
        return self.head(x.sum(1) / mask.sum(1, keepdim=True))


@takes("plain")
class Ensemble(nn.Module):
    def __init__(self):
        super().__init__()
        self.members = nn.ModuleList([Tutorial(), Tutorial()])

    def forward(self, data):
        return torch.stack([by_parts(member, data).softmax(1) for member in self.members]).mean(0)


@takes("plain", lambda module, data: module(data.x, data.edge_index))
class ReadyMadeSage(gnn.GraphSAGE):
    def __init__(self):
        super().__init__(D, H, 3, C, dropout=0.2, norm="batch_norm", jk="cat")


@takes("attributes", lambda module, data: module(data.x, data.edge_index))
class ReadyMadeGat(gnn.GAT):
    def __init__(self):
        super().__init__(D, H, 2, C, heads=2)


@takes("attributes", lambda m, d: m(d.x, d.edge_index, d.edge_attr, d.batch))
class ReadyMadeAttentiveFp(gnn.AttentiveFP):
    def __init__(self):
        super().__init__(D, H, C, EDGE, num_layers=2, num_timesteps=2, dropout=0.1)


@takes("plain")
class InSequence(nn.Module):
    def __init__(self):
        super().__init__()
        conv = gnn.ResGatedGraphConv(D, H), "x, edge_index -> x"
        pool = global_mean_pool, "x, batch -> x"
        self.layers = gnn.Sequential("x, edge_index, batch", [conv, nn.SiLU(), pool, mlp(H, C)])

    def forward(self, data):
        return by_parts(self.layers, data)
