"""Numbers and users' text as a reader should see them, before any format's own escaping."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

_FOLDERS = re.compile(r"(?<![\w/:.])(?:[A-Za-z]:\\|/)(?:[^/\\\s:'\"]+(?: [\w.-]+)*[/\\])+")


def printable(text: str) -> str:
    """Spell out control characters, which would break a row or drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def without_folders(message: str) -> str:
    """Cut absolute paths down to file names: a report travels, its machine's layout should not."""
    return _FOLDERS.sub("", message)


def decimals_for(value: float) -> int:
    """The decimal places that show three significant digits."""
    return max(0, 2 - math.floor(math.log10(float(f"{value:.3g}"))))


def significant(value: float) -> str:
    return f"{value:,.{decimals_for(value)}f}"


def percent(share: float) -> str:
    return f"{100 * share:.2f}"


def byte_size(count: float) -> str:
    unit, size = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6)
    return f"{float(f'{count / size:.3g}'):g} {unit}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def canonical(value: Any) -> str:
    """The same text for equal settings, whatever the order of their keys."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)


def assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key}={without_folders(value if isinstance(value, str) else canonical(value))}"
        for key, value in sorted(values.items())
    )


def by_value(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Turn (place, value) pairs into each value and the list of places that have it."""
    places: dict[str, list[str]] = {}
    for place, value in pairs:
        places.setdefault(value, []).append(place)
    return {value: ", ".join(names) for value, names in places.items()}
