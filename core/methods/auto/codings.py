"""Finds drift without a source, from how features are usually coded.

An indicator reaches a model as 0 and 1, or standardized, when its two levels multiply to -1
however often each occurs. Neither depends on class shares or on structure. Levels that fit no
usual coding betray a drift, and the indicators also tell whether the model's features are raw or
standardized.
"""

import numpy as np

from core.methods.auto.repair import Repair, high_share, ratio, two_sided, usual_level
from ugprompt.columns import Columns
from ugprompt.profile import scaler_array
from ugprompt.program.schema import Scaler

TOLERANCE = 0.01
# Within a class of share s, a standardized feature's mean square is at most 1 / s.
MOST_MEAN_SQUARE = 25.0
# Limits for a standardized feature once the drift of another is proved.
MOST_MEAN, MOST_DEVIATION = 0.5, 2.0


def recode(target: Columns, scaler: Scaler | None) -> tuple[Repair, bool]:
    """Maps features back to their usual coding, and says whether it could check them all.

    A raw continuous feature has no usual coding, unless the model's scaler tells its moments.
    """
    low, high = target.low, target.high
    zeros, ones = np.zeros(len(low)), np.ones(len(low))
    pair = (target.inner == 0) & (high > low)
    plain = pair & two_sided(target)  # a rare level may be one of many that the sample lacks
    odd = pair & ~_usually_coded(low, high)
    drifted = (odd & plain).any()
    throughout = drifted and odd[plain].all()
    if throughout:
        standardized = _nearer_to_standardized(target, pair)
    else:
        standardized = 2 * _near(low * high, -1)[plain].sum() > (plain & ~odd).sum()

    repair, usual = Repair.identity(len(low)), _nearly_constant_value(target)
    if drifted:
        repair.send(~np.isnan(usual) & ~pair & ~_whole(usual), usual, zeros, ones)
        absent = np.where(plain, low, usual_level(target))
        repair.send(odd, absent, zeros, ratio(ones, high - low))
    if standardized or scaler:
        centre, scale = scaler_array(scaler, len(low))
        mean, deviation = target.moments(target.shares)
        shift, spread = np.abs(mean - centre) / scale, deviation / scale
        off = (shift**2 + spread**2 > MOST_MEAN_SQUARE) | (low > centre) | (high < centre)
        if drifted:
            off |= throughout | (shift > MOST_MEAN) | (spread > MOST_DEVIATION)
        off = (off & target.graded) | (odd & drifted & standardized)
        repair.send(off, mean, centre, ratio(scale, deviation))
    return repair, bool(standardized or scaler or not np.isnan(usual[target.graded]).any())


def _usually_coded(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Scaled, numbered or clipped, standardized, or centred."""
    centred = _near(high - low, 1) & (low < 0) & (high > 0)
    return (low == 0) | _whole(high) | _near(low * high, -1) | centred


def _nearer_to_standardized(target: Columns, pair: np.ndarray) -> bool:
    """Of the two codings, a drift more likely began at the one that is the smaller step away."""
    mean, deviation = (moment[pair] for moment in target.moments(target.shares))
    share = high_share(target)[pair]
    spread = np.sqrt(np.maximum(share * (1 - share), 1e-12))
    to_standardized = np.hypot(np.log(ratio(deviation, np.ones(1))), mean)
    to_raw = np.hypot(np.log(ratio(deviation, spread)), (mean - share) / spread)
    return bool(np.log1p(to_standardized).sum() < np.log1p(to_raw).sum())


def _nearly_constant_value(target: Columns) -> np.ndarray:
    """The value that a column has on nine nodes in ten, or NaN."""
    value = np.where(target.low == target.high, target.low, np.nan)
    first, last = target.quantiles[0, [1, -2]]
    value[target.graded] = np.where(first == last, first, np.nan)
    return value


def _near(values: np.ndarray, wanted: float) -> np.ndarray:
    return np.abs(values - wanted) < TOLERANCE


def _whole(values: np.ndarray) -> np.ndarray:
    return np.abs(values - values.round()) < 1e-5
