"""Finding a file's columns by name, whatever the padding or case."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from logitkit.errors import InputError
from logitkit.files.cells import name_key, tidy


def columns_called(header: Mapping[str, str], names: Iterable[str]) -> dict[str, list[str]]:
    """The columns that each name may refer to. `header` maps each column to its name as written."""
    by_key: dict[str, list[str]] = {}
    for column, written in header.items():
        by_key.setdefault(name_key(written) or column, []).append(column)
    matches = {}
    for name in names:
        found = by_key.get(name_key(name), [name] if name in header else [])
        found = [column for column in found if tidy(header[column]) == tidy(name)] or found
        matches[name] = [column for column in found if header[column] == name] or found
    return matches


def check_found(file: str, header: Mapping[str, str], matches: Mapping[str, list[str]]) -> None:
    for name, found in matches.items():
        if not found:
            by_key = {name_key(column): column for column in header}
            close = [by_key[key] for key in get_close_matches(name_key(name), by_key, n=1)]
            listed = ", ".join(map(repr, list(header)[:20])) + ", ..." * (len(header) > 20)
            hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listed}."
            raise InputError(f"{file} has no column {name!r}. {hint}")


def check_same_columns(first: str, first_header: Iterable[str], other: str, other_header: Iterable[str]) -> None:
    expected, found = ({name_key(name): name for name in header} for header in (first_header, other_header))
    lacks = [f"lacks {name!r}" for key, name in expected.items() if key not in found]
    adds = [f"adds {name!r}" for key, name in found.items() if key not in expected]
    if lacks or adds:
        raise InputError(f"The columns of {other} differ from those of {first}: it {', '.join((lacks + adds)[:10])}.")
