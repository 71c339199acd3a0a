"""What a label means, as people type it: its spellings, and the marks for "no label"."""

import re
import unicodedata
from typing import Any

import numpy as np

from ..backends import HostArray, Mask
from .warn import warn

# Zero-width spaces, marks of direction, the soft hyphen and the byte-order mark.
_INVISIBLE = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, 0xFEFF])
_WHOLE_NUMBER = re.compile(r"(?:\+|(-))?(\d+)(?:\.0*)?")
# People write these for a row that they skip, but each could be a class.
_LIKE_NO_LABEL = {"?", "??", "???", "unlabeled", "unlabelled", "no label", "todo", "tbd"}
_LIKE_NO_LABEL |= {"n/a", "#n/a", "na", "nan", "<na>", "null"}


def clean(label: Any) -> Any:
    """Return text without stray spaces, with composed accents, and "1" for "1.0"."""
    if isinstance(label, bytes):
        return clean(label.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if not isinstance(label, str):
        return label
    text = label if label.isascii() else unicodedata.normalize("NFC", label.translate(_INVISIBLE))
    text = " ".join(text.split())
    number = _WHOLE_NUMBER.fullmatch(text)
    return "".join(number.groups("")) if number else text


def caseless(label: Any) -> Any:
    return clean(label).lower() if isinstance(label, str | bytes) else label


def is_text(labels: HostArray) -> bool:
    return len(labels) > 0 and isinstance(labels[0], str | bytes)


def with_one_spelling(labels: HostArray, name: str) -> HostArray:
    """Return `clean` text labels if any has two spellings, and otherwise the labels as they are."""
    cells = labels.tolist()
    cleaned = {cell: clean(cell) for cell in set(cells)}
    if len(set(cleaned.values())) == len(cleaned):
        return labels
    for cell in cleaned:
        if isinstance(cell, str) and re.fullmatch(r"\d+\.0", cell) and f"{cell}0" in cleaned:
            raise ValueError(
                f"{name} has both {cell!r} and '{cell}0'. If they are one number, write it in one "
                "way. If they are two codes, put a letter before each."
            )
    return like_labels([cleaned[cell] for cell in cells], labels)


def like_labels(texts: list[Any], labels: HostArray) -> HostArray:
    """Return texts as objects if the labels are, and else in a dtype that is wide enough."""
    return np.array(texts, object if labels.dtype == object else None)


def are_minus_one(labels: HostArray) -> Mask:
    """Tell which of some distinct labels are -1. Among strings, NumPy turns it into "-1"."""
    return np.array([clean(label) in (-1, "-1") for label in _values(labels)], bool)


def are_like_no_label(labels: HostArray) -> Mask:
    return np.array([caseless(label) in _LIKE_NO_LABEL for label in _values(labels)], bool)


def is_minus_one_a_class(labels: HostArray, counts: HostArray) -> bool:
    """It is on a scale that goes lower, beside +1 alone, and as a minority beside 0 and 1."""
    is_marker = are_minus_one(labels)
    others = {clean(str(label)) for label in labels[~is_marker].tolist()}
    is_minority = 2 * counts[is_marker].sum() <= counts.sum()
    goes_lower = any(re.fullmatch(r"-\d+", label) for label in others)
    return bool(goes_lower or others == {"1"} or (others == {"0", "1"} and is_minority))


def check_minus_one(labels: HostArray, counts: HostArray, name: str, *, refuse: bool) -> None:
    """Warn if -1 may mean "no label". With ``refuse``, do not go on if most rows have it."""
    n_marked, n_rows = counts[are_minus_one(labels)].sum(), counts.sum()
    if n_marked == 0 or is_minus_one_a_class(labels, counts):
        return
    found = f"{name} is -1 in {n_marked:,} of {n_rows:,} rows"
    advice = (
        "If it marks unlabelled rows, drop them, or learn from them with SemiSupervisedClassifier. "
        "If it is a class, give it another label."
    )
    if refuse and 2 * n_marked > n_rows:
        raise ValueError(f"{found}, and every row needs a label here. {advice}")
    warn(f"{found}, and that is taken as a label like any other. {advice}")


def warn_of_doubtful_classes(classes: HostArray, name: str) -> None:
    """Warn of a class that may mean "no label", and of two that may be one."""
    if not is_text(classes):
        return
    for label in classes[are_like_no_label(classes)].tolist():
        warn(
            f"{label!r} in {name} is taken as a class. If it marks unlabelled rows, drop them, or "
            "leave them blank for SemiSupervisedClassifier. If it is a class, rename it."
        )
    first_spellings: dict[str, str] = {}
    for label in classes.tolist():
        if (first := first_spellings.setdefault(caseless(label), label)) != label:
            warn(
                f"{first!r} and {label!r} in {name} differ only by case, and are taken as two "
                "classes. If they are one, put the labels in lower case."
            )
            return


def _values(labels: HostArray) -> list[Any]:
    """`tolist` would turn dates into integers."""
    return [None] * len(labels) if labels.dtype.kind in "mM" else list(labels.tolist())
