"""Reading a file in which each line is a label, a tab and a text."""

import codecs
import re
import unicodedata
from collections import Counter
from pathlib import Path

# Only a field that is quoted whole, as spreadsheets write it: a text may open with a bare quote.
QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_texts(
    path: Path, encoding: str | None = None, skip_lines: int = 0
) -> tuple[list[str], list[str]]:
    """Return the texts and their labels."""
    records = []
    # Not splitlines, which also breaks at characters that a text may hold.
    lines = re.split(r"\r\n|\r|\n", _decode(path, encoding))
    for number, line in enumerate(lines[skip_lines:], skip_lines + 1):
        fields = [_clean(field) for field in line.rstrip().split("\t")]
        if not any(fields):
            continue
        if len(fields) != 2 or not all(fields):
            raise ValueError(
                f"{path}, line {number}: expected a label, one tab and a text; got {line[:80]!r}."
                + ("" if records else f" If it is a title, pass --skip-lines {number}.")
            )
        records.append((number, *fields))
    if not records:
        raise ValueError(f"{path} has no texts.")
    numbers, labels, texts = map(list, zip(*records, strict=True))
    _check_labels(path, numbers, labels)
    return texts, labels


def _decode(path: Path, encoding: str | None) -> str:
    data = path.read_bytes()
    if encoding is None:
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_wide else "utf-8"
    advice = f"{path} is not {encoding} text. Pass its --encoding, such as cp1252 or utf-16-le."
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise ValueError(f"--encoding {encoding} is not a known encoding.") from error
    except UnicodeError as error:
        raise ValueError(advice) from error
    if "\0" in text:
        raise ValueError(advice)
    # Joined files have a byte-order mark at each seam, and DOS tools end a file with Ctrl-Z.
    return unicodedata.normalize("NFC", text.replace("\ufeff", "").rstrip("\x1a"))


def _clean(field: str) -> str:
    quoted = QUOTED.fullmatch(field.strip())
    return " ".join((quoted[1].replace('""', '"') if quoted else field).split())


def _check_labels(path: Path, numbers: list[int], labels: list[str]) -> None:
    """Refuse headers and slips of the hand, which would pass as classes."""
    counts, spellings = Counter(labels), {}
    for number, label in zip(numbers, labels, strict=True):
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            raise ValueError(
                f"{path}, line {number}: the labels {label!r} and {other!r} differ only in case."
            )
        if counts[label] == 1:
            raise ValueError(
                f"{path}, line {number}: the label {label!r} occurs once; a class needs 2 texts."
                + (f" If it is a header, pass --skip-lines {number}." * (number == numbers[0]))
            )
