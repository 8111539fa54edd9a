"""Judges embeddings against the source's class clusters, whatever the class shares."""

import numpy as np
from scipy.optimize import nnls
from torch import Tensor

from ugprompt.errors import InputError
from ugprompt.profile import Profile

SHRINKAGE = 0.1
OUTLIER_RADII = 3
SUM_WEIGHT = 1e3  # holds the least-squares shares to a sum of 1


def nearest_mix(by_class: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The shares [C] in which the rows of `by_class` [C, k] come nearest to `mean` [k]."""
    weight = SUM_WEIGHT * (1 + np.abs(mean).max())
    equations = np.vstack([by_class.T, np.full(len(by_class), weight)])
    shares = nnls(equations, np.append(mean, weight))[0]
    return shares / shares.sum()


class Clusters:
    """Works in coordinates in which the source's classes are about round."""

    def __init__(self, profile: Profile, width: int) -> None:
        within = profile.embedding_covariance.astype(np.float64)
        if len(within) != width:
            raise InputError(
                f"The profile's embeddings have {len(within)} units, but this model's have "
                f"{width}. Make a profile with this model."
            )
        variances, axes = np.linalg.eigh(within)
        variances = variances.clip(0)
        scale = np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-12)
        self._whitening = axes / scale
        self._variances = variances / scale**2
        self._centres = profile.embedding_mean @ self._whitening

    def compare(self, embedding: Tensor) -> tuple[float, np.ndarray]:
        """The Frechet distance to the nearest mix of the classes, and that mix's shares.

        It is in units of a class's variance. Unlike a distance to the nearest centre, it does not
        reward a prompt for making all items alike.
        """
        points = embedding.double().cpu().numpy() @ self._whitening
        if not np.isfinite(points).all():
            return np.inf, np.full(len(self._centres), 1 / len(self._centres))
        points = self._without_outliers(points)
        mean = points.mean(axis=0)
        shares = nearest_mix(self._centres, mean)
        spokes = self._centres - shares @ self._centres
        source = np.diag(self._variances) + (spokes.T * shares) @ spokes
        points = (points - mean) / np.sqrt(len(points))
        # A triangular factor has the same covariance as the points, and at most as many rows.
        points = np.asarray(np.linalg.qr(points, mode="r"))
        overlap = np.sqrt(np.linalg.eigvalsh(points @ source @ points.T).clip(0)).sum()
        distance = np.square(mean - shares @ self._centres).sum()
        distance += np.trace(source) + np.square(points).sum() - 2 * overlap
        return float(distance / max(self._variances.sum(), 1e-12)), shares

    def _without_outliers(self, points: np.ndarray) -> np.ndarray:
        """Draws far points in, so that a few huge graphs do not decide."""
        closeness = points @ self._centres.T - np.square(self._centres).sum(axis=1) / 2
        nearest = self._centres[closeness.argmax(axis=1)]
        radii = np.linalg.norm(points - nearest, axis=1, keepdims=True) + 1e-12
        most = OUTLIER_RADII * max(np.median(radii), np.sqrt(self._variances.sum()))
        return nearest + (points - nearest) * np.minimum(1, most / radii)
