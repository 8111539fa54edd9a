import torch
from torch import Tensor, nn

from core.prompts.head import UNSEEN, Head


class ClusterHead(Head):
    """GPPT's task tokens (Sun and others, 2022): each cluster has a classifier W [C, h].

    An embedding z gets the logits W z of the cluster whose centre is nearest.
    """

    kind = "cluster_head"

    def __init__(self, unit: str, width: int, classes: int, clusters: int) -> None:
        super().__init__(unit, width, classes, clusters=clusters)
        self.centres = nn.Buffer(torch.zeros(clusters, width))
        self.seen: Tensor = nn.Buffer(torch.zeros(classes, dtype=torch.bool))
        self.weights = nn.Parameter(torch.zeros(clusters, classes, width))

    def classify(self, embedding: Tensor, own_logits: Tensor | None) -> Tensor:
        nearest = torch.cdist(embedding, self.centres).argmin(1)
        logits = embedding @ self.weights.transpose(1, 2)
        items = torch.arange(len(nearest), device=nearest.device)
        return logits[nearest, items].where(self.seen, UNSEEN)

    def penalty(self) -> Tensor:
        """||W W^T - I||, averaged over the clusters."""
        identity = torch.eye(self.classes, device=self.weights.device)
        products = self.weights @ self.weights.transpose(1, 2)
        return torch.linalg.matrix_norm(products - identity).mean()
