"""Finding a file's columns by name, whatever the padding or case."""

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from logitkit.errors import InputError
from logitkit.files.cells import tidy
from logitkit.files.source import Source


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def match_names(source: Source, names: Iterable[str]) -> dict[str, str]:
    header = source.header
    by_key: dict[str, list[str]] = {}
    for column, written in header.items():
        by_key.setdefault(name_key(written) or column, []).append(column)
    matches = {}
    for name in names:
        found = by_key.get(name_key(name), [name] if name in header else [])
        found = [column for column in found if tidy(header[column]) == tidy(name)] or found
        if len(found) > 1:
            raise InputError(f"{source.name} has {len(found)} columns named {name!r}. Give each its own name.")
        if not found:
            close = [by_key[key][0] for key in get_close_matches(name_key(name), by_key, n=1)]
            listed = ", ".join(map(repr, list(header)[:20])) + ", ..." * (len(header) > 20)
            hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listed}."
            raise InputError(f"{source.name} has no column {name!r}. {hint}")
        matches[name] = found[0]
    return matches


def check_same_columns(first: Source, other: Source) -> None:
    expected, found = ({name_key(name): name for name in each.header} for each in (first, other))
    lacks = [f"lacks {name!r}" for key, name in expected.items() if key not in found]
    adds = [f"adds {name!r}" for key, name in found.items() if key not in expected]
    if lacks or adds:
        raise InputError(
            f"The columns of {other.name} differ from those of {first.name}: it {', '.join((lacks + adds)[:10])}."
        )
