"""GPPT (Sun and others, 2022): a classifier for each cluster, started at the class means."""

import numpy as np
import torch
from pydantic import Field
from scipy.cluster.vq import kmeans
from torch import Tensor

from core.methods import heads
from core.methods.supervised import labels_of
from core.methods.task import Method, Result, Task
from core.prompts.cluster_head import ClusterHead
from core.prompts.head import class_means

MAX_CLUSTERED_ITEMS = 10_000


class GpptSettings(heads.HeadSettings):
    clusters: int = Field(5, ge=1, le=64)
    orthogonality_weight: float = Field(0.001, ge=0, le=1000)


def _centres(embedding: Tensor, count: int, seed: int) -> Tensor:
    """k-means, which returns no centre that has no item."""
    rng = np.random.default_rng(seed)
    points = embedding[rng.permutation(len(embedding))[:MAX_CLUSTERED_ITEMS]].cpu().numpy()
    return torch.from_numpy(kmeans(points, min(count, len(points)), iter=1, rng=rng)[0])


def train(task: Task, settings: GpptSettings) -> Result:
    head = heads.make_head(task, ClusterHead, heads.new_class_names(task, settings), 1)
    embedded = heads.embed(task, head)
    centres = _centres(embedded.embedding, settings.clusters, task.seed)
    head = heads.make_head(task, ClusterHead, head.class_names, len(centres))
    means, head.seen = class_means(embedded.embedding, labels_of(task), head.classes)
    with torch.no_grad():
        head.centres.copy_(centres)
        head.weights.copy_(means)
    return heads.tune_head(
        task, settings, head, embedded, lambda: settings.orthogonality_weight * head.penalty()
    )


GPPT = Method(
    "GPPT: the embeddings are clustered, and each cluster gets a linear classifier.",
    GpptSettings,
    train,
    labels="required",
    needs_head=False,
    check=heads.check_classes,
)
