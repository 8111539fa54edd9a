"""Labels as users write them, mapped to class numbers."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from core.graphs.values import as_indices, first, subscript
from ugprompt.errors import InputError

UNLABELED = -1
_TRUTH = {"false": 0, "true": 1}
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none"}  # only among numbers: NA is also a region
_WHOLE = re.compile(r"([-+]?\d{1,17})([.,]0*)?")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_REGRESSION = "Regression is not supported. To do without labels, name them in the option ignore."


def numbered_labels(y: np.ndarray) -> np.ndarray:
    """Class numbers [items], or independent labels [items, C]. NaN, as in OGB, is unlabeled."""
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.dtype.kind == "f":
        y = np.where(np.isnan(y), UNLABELED, y)
    try:
        y = as_indices(y, "y")
    except InputError as error:
        raise InputError(f"{error} {_REGRESSION}") from None
    if y.ndim > 2 or not y.size:
        raise InputError(f"y has shape {list(y.shape)}, but must be [items] or [items, labels].")
    wrong = y < UNLABELED if y.ndim == 1 else abs(y) > 1
    if wrong.any():
        allowed = "classes count from 0" if y.ndim == 1 else "independent labels are 0 or 1"
        at = first(wrong)
        raise InputError(f"y{subscript(at)} is {y[at]}, but {allowed}, and -1 is unlabeled.")
    return y


def named_labels(
    labels: Collection[str], classes: list[str] | None
) -> tuple[np.ndarray, list[str] | None]:
    """Class numbers and class names for labels written as text, where "" is unlabeled."""
    spelled = {label: _plain(label) for label in set(labels)}
    present = set(spelled.values()) - {""}
    if all(_WHOLE.fullmatch(label) for label in present if label.lower() not in _MISSING):
        present = {label for label in present if label.lower() not in _MISSING}
    if classes is None:
        number, classes = _default_classes(present)
    else:
        number = {_plain(name): index for index, name in enumerate(classes)}
        if len(number) != len(classes):
            raise InputError("The list of classes names a class twice.")
        if unknown := present - number.keys() - {str(UNLABELED)}:
            raise InputError(f"The label {min(unknown)!r} is not among the classes {classes[:30]}.")
    lookup = {label: number.get(plain, UNLABELED) for label, plain in spelled.items()}
    return np.array([lookup[label] for label in labels], dtype=np.int64), classes


def independent_labels(labels: Collection[str], name: str) -> np.ndarray:
    y, classes = named_labels(labels, None)
    if classes not in (None, ["1"]) or y.max(initial=0) > 1:
        raise InputError(f"{name} is one of several labels, so it must hold 0, 1 or nothing.")
    return np.where(y == 0, 1, y) if classes else y


def with_classes(arrays: dict[str, Any], classes: list[str] | None) -> dict[str, Any]:
    """Applies the user's list of classes, or asks for it where -1 is likely to be one of them."""
    y = arrays.get("y")
    if y is None:
        return arrays
    if y.dtype.kind in "iufb" and y.ndim and y.size == len(y):
        if classes is not None:
            values, positions = np.unique(y.ravel(), return_inverse=True)
            y = np.array([str(value + 0) for value in values.tolist()], dtype=object)[positions]
        elif "class_names" not in arrays and set(np.unique(y[y == y]).tolist()) == {-1, 1}:
            raise _minus_one_in_doubt()
    return arrays if classes is None else arrays | {"y": y, "class_names": classes}


def _minus_one_in_doubt() -> InputError:
    return InputError(
        'The label -1 may be a class, or may mean "unlabeled". Set the option classes to the '
        "model's classes in order: with -1 among them if it is one, and without it if not.",
        "ambiguous_labels",
    )


def _default_classes(present: set[str]) -> tuple[dict[str, int], list[str] | None]:
    """Whole numbers from 0 are class numbers already. Other labels are sorted."""
    if all(label.lower() in _TRUTH for label in present):
        return {label: _TRUTH[label.lower()] for label in present}, None
    if all(map(_WHOLE.fullmatch, present)):
        classes = sorted(present, key=int)
        if classes[0] == "0":
            return {label: int(label) for label in classes}, None
        if classes[:2] == ["-1", "0"]:
            raise _minus_one_in_doubt()
    elif all(map(_NUMBER.fullmatch, present)):
        raise InputError(
            f"The labels have fractions, such as {max(present, key=len)}. {_REGRESSION}"
        )
    else:
        classes = sorted(present)
    return {name: index for index, name in enumerate(classes)}, classes


def _plain(label: str) -> str:
    """Spreadsheets and pandas write the label 1 as "1.0" once a column has an empty cell."""
    whole = _WHOLE.fullmatch(label := label.strip())
    return str(int(whole[1])) if whole else label
