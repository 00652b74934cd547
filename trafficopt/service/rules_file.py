"""A scenario's rules file: the uploaded one, followed by the corrections that were entered on the page."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from trafficopt.files.atomic import write_atomically
from trafficopt.files.toml_file import read_toml

FILE_PREFIX = ".corrected-rules-"  # no uploaded file starts with a dot
_MAX_RULES_MB = 8


def format_rules(input_directory: Path, source: Mapping[str, Any], corrections: Sequence[Mapping[str, Any]]) -> str:
    """Return the rules as TOML. Each of `corrections` has `tables`: lists of TOML tables by their key."""
    document: dict[str, Any] = {}
    if name := source.get("rules"):
        is_program = name.lower().endswith(".lp")
        document = (
            {"rule_files": [name]} if is_program else read_toml(input_directory / name, max_size_mb=_MAX_RULES_MB)
        )
    for correction in corrections:
        for key, tables in correction["tables"].items():
            existing = document.get(key, [])
            document[key] = [*(existing if isinstance(existing, list) else [existing]), *tables]
    return tomli_w.dumps(document)


def write_rules(input_directory: Path, source: Mapping[str, Any], corrections: Sequence[Mapping[str, Any]]) -> Path:
    """Write `format_rules` beside the files that it may name, and return its path, which depends on its content."""
    content = format_rules(input_directory, source, corrections).encode()
    path = input_directory / f"{FILE_PREFIX}{hashlib.sha256(content).hexdigest()[:16]}.toml"
    write_atomically(path, content)
    return path
