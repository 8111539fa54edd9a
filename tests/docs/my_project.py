"""What the docs call the user's own code: a trained module, and lists of PyG graphs."""

from itertools import pairwise

import numpy as np
import torch
from safetensors.torch import load_file
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, global_mean_pool


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = torch.nn.ModuleList([GCNConv(8, 32), GCNConv(32, 32)])
        self.head = torch.nn.Linear(32, 3)

    def forward(self, x, edge_index, batch):
        for conv in self.convs:
            x = conv(x, edge_index).relu()
        return self.head(global_mean_pool(x, batch))


def read(path):
    arrays = {name: torch.from_numpy(array) for name, array in np.load(path).items()}
    source = arrays["edge_index"][0]
    return [
        Data(
            x=arrays["x"][start:end],
            edge_index=arrays["edge_index"][:, (source >= start) & (source < end)] - start,
            y=arrays["y"][index : index + 1] if "y" in arrays else None,
        )
        for index, (start, end) in enumerate(pairwise(arrays["ptr"].tolist()))
    ]


model = Classifier().eval()
model.load_state_dict(load_file("demo/checkpoint.safetensors"))
source_graphs = read("demo/reference.npz")
target_graphs = read("demo/target.npz")
new_graphs = read("demo/test.npz")
