"""What every command shares: sections of options, and a message in place of a traceback."""

import csv
import errno
import io
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any

import click

from logitkit.cli import terminal
from logitkit.errors import InputError, LogitkitWarning

UNUSABLE_INPUT = 1  # exit codes; Click gives 2 for a mistyped command
NOT_CONVERGED = 3
INTERRUPTED = 130


class Option(click.Option):
    """`names` are separated by spaces. With no `metavar` it is a flag. Unless it has a default, absent is None."""

    title = "Options"

    def __init__(self, names: str, metavar: str | None, help: str, type: Any = None, **settings: Any) -> None:
        if metavar is None:
            settings |= {"is_flag": True, "default": None}
        super().__init__(names.split(), metavar=metavar, help=help, type=type, **settings)


def section(title: str, *options: Option) -> list[Option]:
    """Options that `--help` lists under one heading."""
    listed = list(map(copy, options))  # another command may list the same option elsewhere
    for option in listed:
        option.title = title
    return listed


def given(options: Iterable[Option], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values of those `options` that are on the command line."""
    names = {option.name for option in options}
    return {name: value for name, value in values.items() if name in names and value not in (None, ())}


def or_auto(number: Callable[[str], float]) -> Callable[[str], float | str]:
    """The type of an option that takes a number or "auto"."""
    return lambda text: text if text == "auto" else number(text)


def between_commas(text: str) -> list[str]:
    """An option's list of values. One that holds a comma goes in double quotes."""
    return next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))


AS_JSON = Option("--json as_json", None, "Print one JSON object instead of tables.")
REPORT = Option("--report", "FILE", "Write a self-contained HTML report.")
TABLE = Option("--table", "FILE", "Write the odds ratios as a paper's table: .docx, .tex, .html or .md.")
LEVEL = Option("--level", "X", "Of the confidence intervals (0.95).", default=0.95)
READING = section(
    "Reading the file (each is detected unless given)",
    Option("--encoding", "NAME", "Such as utf-8, cp1252, gb18030 or cp932."),
    Option("--sheet", "NAME", "A workbook's sheet, by name or by position from 1."),
    Option("--separator", "CHAR", "One character, tab or space."),
    Option("--decimal", "MARK", "The decimal mark: . or ,"),
    Option("--date-order", "ORDER", "dmy, mdy or ymd."),
    Option("--header-row", "N", "The row that holds the column names, from 1, or 0 if there is none.", int),
)


def _in_words(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # any other write names its file
        sys.stdout = io.StringIO()  # or Python would try the same write again at exit
        return f"Standard output: {error.strerror}."
    return f"{error.strerror or error}."


class Command(click.Command):
    def __init__(self, **settings: Any) -> None:
        super().__init__(no_args_is_help=True, **settings)

    def invoke(self, ctx: click.Context) -> None:
        terminal.said.clear()
        with warnings.catch_warnings():
            warnings.simplefilter("always", LogitkitWarning)
            warnings.showwarning = lambda message, *_, **__: terminal.say("warning", str(message))
            try:
                super().invoke(ctx)
                sys.stdout.flush()  # at exit, a full disk could no longer be reported
                return
            except KeyboardInterrupt:
                ctx.exit(INTERRUPTED)
            except BrokenPipeError:  # as after `| head`, which Click ends quietly
                raise
            except InputError as error:
                message = str(error)
            except OSError as error:
                message = _in_words(error)
            except MemoryError:
                message = "There is not enough memory. Use fewer rows or terms."
        terminal.say("error", message)
        ctx.exit(UNUSABLE_INPUT)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "title", Option.title)].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
