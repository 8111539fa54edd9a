"""Finds the features that drifted from a source profile, and maps them back.

Other class shares, or other graphs, change how often a feature takes its values. Drift changes
the values. So indicators and counts are judged by their values alone, and a continuous feature
only by what no mix of the source's classes explains.
"""

import numpy as np

from core.methods.auto.repair import RARE_LEVEL, ROUNDING, Repair, ratio, two_sided, usual_level
from ugprompt.columns import QUANTILE_LEVELS, Columns

PROOF_ERRORS = 6  # standard errors that prove a drift
HINT_ERRORS = 3  # and that suffice for a feature once the drift of another is proved
LEAST_MEAN_SHIFT = 0.5  # in deviations of the items' means: large samples prove trifles too
LEAST_QUANTILE_SHIFT = 0.3  # in deviations
LEAST_UNIT_CHANGE = 1.8  # factor, for a feature whose zero or whose codes are in place
LEAST_NONZERO_ITEMS = 20
LEAST_BEND = 0.12  # in deviations: what a line must leave unexplained for a curve to be fitted


class Matcher:
    """Sorts the columns by what they can prove; `repair` then maps them for given class shares."""

    def __init__(self, source: Columns, target: Columns) -> None:
        self.source, self.target = source, target
        self.mean, self.deviation = target.moments(target.shares)
        self.tolerance = ROUNDING * (source.high - source.low + np.abs(source.high))
        self.graded = source.graded & target.graded
        self.source_quantiles = source.quantiles[:, :, self.graded[source.graded]]
        self.quantiles = target.quantiles[0][:, self.graded[target.graded]]
        self.in_place = self._values_in_place()
        self.levels = (source.inner == 0) & (target.inner == 0) & ~self.in_place
        self.free = ~self.in_place & ~self.levels
        self.unit = self._unit_changes()
        self.proved = self.levels | (self.unit != 1) | (self.free & self._beyond_any_mix())

    def repair(self, shares: np.ndarray) -> Repair:
        source, target = self.source, self.target
        repair = Repair(self.unit.copy(), np.zeros(len(self.unit)))
        # A level that is rare or absent may be another one in each sample; the usual one is sure.
        rare = ~two_sided(target)
        repair.send(
            self.levels,
            np.where(rare, usual_level(target), target.low),
            np.where(rare, usual_level(source), source.low),
            ratio(source.high - source.low, target.high - target.low),
        )
        mean, deviation = source.moments(shares)
        gain = ratio(deviation, self.deviation)
        hinted = np.abs(mean - self.mean) > HINT_ERRORS * self._standard_error()
        hinted |= np.abs(np.log(gain)) > HINT_ERRORS * self._noise() / 2
        drifted = self.free & (self.proved | hinted)
        repair.send(drifted, self.mean, mean, gain)
        for place, column in enumerate(np.flatnonzero(self.graded).tolist()):
            if drifted[column]:
                wanted = _mixed_quantiles(self.source_quantiles[:, :, place], shares)
                _match_quantiles(repair, column, self.quantiles[:, place], wanted)
        return repair

    def _values_in_place(self) -> np.ndarray:
        source, target = self.source, self.target
        usual = usual_level(target)
        nearest = np.minimum(np.abs(usual - source.low), np.abs(usual - source.high))
        in_place = (source.inner < 0.5) & (target.inner < 0.5) & (nearest <= self.tolerance)
        # With both levels in plain view, both must be in place.
        both = (source.inner == 0) & (target.inner == 0) & (source.high > source.low)
        both &= two_sided(target)
        gaps = np.maximum(np.abs(target.low - source.low), np.abs(target.high - source.high))
        in_place |= (source.nonzero <= 0.5) & (target.nonzero <= 0.5)
        in_place[both] = (gaps <= self.tolerance)[both]
        in_place[self.graded] = (self._share_on_source_values() > 0.5) & ~self._floor_moved()
        # A feature that varied and is now constant has died, or the target is a part of the source.
        varied = (source.inner > RARE_LEVEL) | two_sided(source)
        return in_place | (varied & (target.low == target.high))

    def _share_on_source_values(self) -> np.ndarray:
        found = np.zeros(self.quantiles.shape, bool)
        for quantiles in self.source_quantiles:
            gaps = np.abs(self.quantiles[:, None] - quantiles).min(axis=1)
            found |= gaps <= 1e-5 * np.abs(self.quantiles)
        return found.mean(axis=0)

    def _floor_moved(self) -> np.ndarray:
        """A whole offset leaves counts whole, but they then pile up on another least value."""
        source_low, low = self.source.low[self.graded], self.target.low[self.graded]
        piled = (self.source_quantiles[:, 0] == source_low).all(axis=0) & (self.quantiles[0] == low)
        return piled & (np.abs(low - source_low) > self.tolerance[self.graded])

    def _unit_changes(self) -> np.ndarray:
        """A new unit keeps zeros, and some counts, in place, but not the size of other values."""
        source, target = self.source, self.target
        sizes, size = _nonzero_size(source), _nonzero_size(target)[0]
        gain = ratio(source.shares @ sizes, size)
        beyond = ratio(np.clip(size, sizes.min(axis=0), sizes.max(axis=0)), size)
        seen = np.minimum(source.nonzero * source.counts.sum(), target.nonzero * target.counts[0])
        changed = np.abs(np.log(beyond)) > np.log(LEAST_UNIT_CHANGE)
        judged = ~self.free & (seen >= LEAST_NONZERO_ITEMS)
        units = np.where(self.in_place & changed & judged, gain, 1.0)
        # Where most features share a new unit, the rare ones, which cannot show it, have it too.
        if 2 * (changed & judged).sum() > judged.sum():
            quartiles = np.quantile(gain[judged], [0.25, 0.5, 0.75])
            if quartiles[2] < LEAST_UNIT_CHANGE * quartiles[0]:
                units[self.in_place & (units == 1) & (target.nonzero <= 0.5)] = quartiles[1]
        return units

    def _beyond_any_mix(self) -> np.ndarray:
        source = self.source
        _, deviation = source.moments(source.shares)
        shift = _outside(self.mean, source.feature_mean)
        least = LEAST_MEAN_SHIFT * np.sqrt(source.shares @ source.item_variance)
        least = np.maximum(least, 0.1 * deviation)
        beyond = shift > np.maximum(PROOF_ERRORS * self._standard_error(), least) + self.tolerance
        moved = _outside(self.quantiles, self.source_quantiles).mean(axis=0)
        least_moved = max(LEAST_QUANTILE_SHIFT, HINT_ERRORS * self._noise())
        beyond[self.graded] |= moved > least_moved * deviation[self.graded]
        return beyond

    def _noise(self) -> float:
        return float(np.sqrt(1 / self.source.counts.sum() + 1 / self.target.counts[0]))

    def _standard_error(self) -> np.ndarray:
        source, target = self.source, self.target
        of_source = source.shares @ source.item_variance / source.counts.sum()
        return np.sqrt(of_source + target.item_variance[0] / target.counts[0])


def _outside(value: np.ndarray, by_class: np.ndarray) -> np.ndarray:
    """The distance from the classes' range, in which a mean or a quantile of any mix lies."""
    return np.abs(value - np.clip(value, by_class.min(axis=0), by_class.max(axis=0)))


def _nonzero_size(columns: Columns) -> np.ndarray:
    """E[x^2] / E[x] of non-negative columns, which does not depend on how often x is zero."""
    mean = columns.feature_mean * (columns.low >= 0)
    return ratio(columns.feature_variance + mean**2, mean)


def _mixed_quantiles(by_class: np.ndarray, shares: np.ndarray) -> np.ndarray:
    weights = np.repeat(shares, len(QUANTILE_LEVELS))
    return np.quantile(by_class.ravel(), QUANTILE_LEVELS, weights=weights, method="inverted_cdf")


def _match_quantiles(repair: Repair, column: int, found: np.ndarray, wanted: np.ndarray) -> None:
    """Fits a line to the quantiles, which outliers sway less than moments, and perhaps a curve."""
    knots, tie = np.unique(found, return_inverse=True)
    if len(knots) == 1 or wanted[0] == wanted[-1]:
        repair.offset[column] = np.median(wanted) - repair.gain[column] * np.median(found)
        return
    gain = wanted.std() / found.std()
    offset = wanted.mean() - gain * found.mean()
    repair.gain[column], repair.offset[column] = gain, offset
    corrections = np.bincount(tie, wanted - gain * found - offset) / np.bincount(tie)
    if np.abs(corrections[tie]).mean() > LEAST_BEND * wanted.std():
        repair.curves[column] = found, corrections[tie]
