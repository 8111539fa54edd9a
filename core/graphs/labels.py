"""Labels as users write them, mapped to class numbers."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any

import numpy as np

from core.graphs.values import as_indices, first, subscript
from ugprompt.errors import InputError

UNLABELED = -1
_TRUTH = {"false": 0, "true": 1}
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none"}  # only among numbers: NA is also a region
_WHOLE = re.compile(r"-?\d{1,15}")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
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


def require_model_classes(names: list[str] | None, count: int, known: list[str] | None) -> None:
    """Labels with `names` were numbered in sorted order, which is right only if none is absent."""
    if names is None or names == known:
        return
    if len(names) != count or (known and not all(map(_WHOLE.fullmatch, names))):
        named = f", {known[:30]}" if known else ""
        raise InputError(
            f"The labels are {names[:30]}, but the model has {count} classes{named}. Set the "
            "read option classes to a label for each of the model's classes, in its order.",
            "unknown_classes",
        )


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
        _refuse_stray_labels(classes)
    return {name: index for index, name in enumerate(classes)}, classes


def _refuse_stray_labels(classes: list[str]) -> None:
    """A typing error would become a class, and shift the numbers of those after it."""
    by_kind = {bool(_NUMBER.fullmatch(label)): label for label in classes}
    odd = list(by_kind.values())
    first_spelling: dict[str, str] = {}
    for label in classes:
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if first_spelling.setdefault(key, label) != label:
            odd = [first_spelling[key], label]
    if len(odd) > 1:
        raise InputError(
            f"The labels hold both {odd[0]!r} and {odd[1]!r}. Mend the stray one, or list the "
            "classes in the option classes, or name the labels in the option ignore.",
            "ambiguous_labels",
        )


def _plain(label: str) -> str:
    """Pandas writes the label 1 as 1.0 once a column has an empty cell, and NumPy as 1.0e+00."""
    label = label.strip()
    if _NUMBER.fullmatch(label) and abs(number := float(label.replace(",", "."))) < 1e15:
        return str(int(number)) if number.is_integer() else label
    return label
