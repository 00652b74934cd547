"""Normalizes the text of cells for comparison, and formats it for messages."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from trafficopt.core.messages import Message

_TOTAL = re.compile(
    r"(grand|sub|zwischen)?(tot|total[eis]?|totaux|sum|somma|summe|somme|suma|gesamt(summe|ergebnis)?|insgesamt"
    r"|all|alle|overall|tutt[ei](le|i|gli)?|tou(te)?s(les)?|ensemble(des)?|totaal|totales|tod[ao]s|soma|summa|totalt"
    r"|razem|celkem|margins?)"
    r"(complessivo|general[e]?|origin[eis]*|destinations?|destinazion[ei]|zon[ea][ns]?|bezirke|quellen|ziele|trips"
    r"|viaggi|spostamenti|fahrten|deplacements|day|periods)?|(row|col|column)(sum|total)s?|(zeilen|spalten)summe"
)
_FORMULA_PREFIX = "<uncalculated formula in "


def normalize_name(text: str) -> str:
    """Return the letters and digits of `text`, in lower case and without accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def strip_accents(text: str) -> str:
    """Return `text` in lower case and without accents. Punctuation and spaces stay."""
    return "".join(char for char in unicodedata.normalize("NFKD", text).casefold() if not unicodedata.combining(char))


def split_words(text: str) -> list[str]:
    """Return the normalized words and numbers of `text`, split at punctuation and at camelCase boundaries."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))
    return [normalize_name(word) for word in re.findall(r"[^\W\d_]+|\d+", spaced)]


def format_uncalculated_formula(coordinate: str) -> str:
    """Return the text that represents the formula in the cell `coordinate`, whose result the workbook lacks."""
    return f"{_FORMULA_PREFIX}{coordinate}>"


def is_uncalculated_formula(value: object) -> bool:
    """Return whether a cell's value comes from `format_uncalculated_formula`."""
    return isinstance(value, str) and value.startswith(_FORMULA_PREFIX)


def normalize_heading(text: str) -> str:
    """Return `normalize_name` of a heading, without a unit in brackets."""
    return normalize_name(re.sub(r"[(\[][^()\[\]]*[)\]]", "", text))


def format_cell(value: Any) -> str:
    """Return a cell as text, with an integral float as an integer: spreadsheets and data frames store zone 7 as 7.0."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def is_total(label: str) -> bool:
    """Return whether `label` heads a row or column of totals."""
    return label in ("Σ", "∑", "*") or bool(_TOTAL.fullmatch(normalize_heading(label)))


def format_names(names: Iterable[object], max_count: int = 12) -> str:
    """Return the first `max_count` of `names` as a list for a message, and the number of the others."""
    texts = list(map(str, names))
    listed, count = ", ".join(texts[:max_count]), len(texts) - max_count
    return Message("{names} and {count:,} more", names=listed, count=count) if count > 0 else listed


def format_quoted_names(names: Iterable[str], max_count: int = 8) -> str:
    """Return `format_names` of `names`, each quoted and truncated to 40 characters."""
    return format_names((f"'{name[:40]}'" for name in names), max_count)
