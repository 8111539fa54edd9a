"""Labels as users write them, mapped to class numbers."""

from collections.abc import Sequence

import numpy as np

from core.graphs.values import as_indices, first, subscript
from ugprompt.errors import InputError

UNLABELED = -1
_TRUTH = {"false": 0, "true": 1}


def numbered_labels(y: np.ndarray) -> np.ndarray:
    """Class numbers [items], or independent labels [items, C]. NaN, as in OGB, is unlabeled."""
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.dtype.kind == "f":
        y = np.where(np.isnan(y), UNLABELED, y)
    try:
        y = as_indices(y, "y")
    except InputError as error:
        raise InputError(
            f"{error} Labels are classes, as regression is not supported. To read the graphs "
            'without them, set the option ignore to ["y"].'
        ) from None
    if y.ndim > 2 or not y.size:
        raise InputError(f"y has shape {list(y.shape)}, but must be [items] or [items, labels].")
    wrong = y < UNLABELED if y.ndim == 1 else abs(y) > 1
    if wrong.any():
        allowed = "classes count from 0" if y.ndim == 1 else "independent labels are 0 or 1"
        at = first(wrong)
        raise InputError(f"y{subscript(at)} is {y[at]}, but {allowed}, and -1 is unlabeled.")
    return y


def named_labels(
    labels: Sequence[str], classes: list[str] | None
) -> tuple[np.ndarray, list[str] | None]:
    """Class numbers and class names for labels written as text, where "" is unlabeled.

    Without `classes`, whole numbers that start at 0 are class numbers already, and so are false
    and true. Other numbers are put in numerical order, and words in alphabetical order.
    """
    spelled = {label: _plain(label) for label in set(labels)}
    present = set(spelled.values()) - {""}
    if classes is not None:
        number = {_plain(name): index for index, name in enumerate(classes)}
        if len(number) != len(classes):
            raise InputError("The list of classes names a class twice.")
        if unknown := present - number.keys():
            raise InputError(f"The label {min(unknown)!r} is not among the classes {classes}.")
    elif all(label.lower() in _TRUTH for label in present):
        number = {label: _TRUTH[label.lower()] for label in present}
    elif not all(map(_is_whole, present)):
        classes = sorted(present)
        number = {name: index for index, name in enumerate(classes)}
    elif min(map(int, present)) == 0:
        number = {label: int(label) for label in present}
    else:
        classes = sorted(present, key=int)
        number = {name: index for index, name in enumerate(classes)}
    lookup = {label: number.get(plain, UNLABELED) for label, plain in spelled.items()}
    return np.fromiter(map(lookup.__getitem__, labels), np.int64, len(labels)), classes


def _plain(label: str) -> str:
    """Spreadsheets and pandas write the label 1 as "1.0" once a column has an empty cell."""
    label = label.strip()
    whole, _, decimals = label.replace(",", ".").partition(".")
    return str(int(whole)) if _is_whole(whole) and not decimals.strip("0") else label


def _is_whole(label: str) -> bool:
    return len(label) < 18 and label[label.startswith(("-", "+")) :].isdecimal()
