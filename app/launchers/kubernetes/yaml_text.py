"""Writes manifests as YAML in which every string stays that string."""

import math
import re
from collections.abc import Sequence
from typing import Any

import yaml

# PyYAML quotes what it would misread itself. kubectl also takes y and n for booleans, and 1e3 or 0o7 for numbers.
_PLAIN = re.compile(r"(?![yYnN]$)([A-Za-z/]|--?[a-z])[\w./=,-]*", re.ASCII)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _string(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # Only double quotes can escape line breaks and control characters.
    style = None if _PLAIN.fullmatch(text) else "'" if '"' in text and text.isprintable() else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _string)


def to_yaml(manifests: Sequence[dict[str, Any]]) -> str:
    return yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)
