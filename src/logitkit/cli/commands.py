"""What every command shares: groups of options, and a message in place of a traceback."""

import inspect
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypedDict, is_typeddict

import typer
from typer.core import TyperCommand

from logitkit.cli import terminal
from logitkit.errors import InputError, LogitkitWarning

UNUSABLE_INPUT = 1  # exit codes; Typer gives 2 for a mistyped command
NOT_CONVERGED = 3


def options_for(section: str) -> Callable[..., Any]:
    """A maker of options that `--help` lists under `section`."""
    return lambda metavar, help, *names: typer.Option(*names, metavar=metavar, help=help, rich_help_panel=section)


_reading = options_for("Reading the file (each is detected unless given)")


class Reading(TypedDict, total=False):
    """The keywords of `files.open_table`."""

    encoding: Annotated[str | None, _reading("NAME", "Such as utf-8, cp1252, gb18030 or cp932.")]
    sheet: Annotated[str | None, _reading("NAME", "A workbook's sheet, by name or by position from 1.")]
    separator: Annotated[str | None, _reading("CHAR", "One character, or tab.")]
    decimal: Annotated[str | None, _reading("MARK", "The decimal mark: . or ,")]
    date_order: Annotated[str | None, _reading("ORDER", "dmy, mdy or ymd.")]
    header_row: Annotated[int | None, _reading("N", "The row that holds the column names, from 1.")]


def register(app: typer.Typer, function: Callable[..., None]) -> None:
    """Add a command. A parameter typed as a TypedDict stands for its fields, and gets those that were given."""
    parameters, groups = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        parameter = parameter.replace(kind=parameter.KEYWORD_ONLY)
        if is_typeddict(parameter.annotation):
            groups[name] = parameter.annotation.__annotations__
            parameters += [parameter.replace(name=key, annotation=x, default=None) for key, x in groups[name].items()]
        else:
            parameters.append(parameter)

    def run(**given: Any) -> None:
        for name, keys in groups.items():
            given[name] = {key: value for key in keys if (value := given.pop(key)) is not None}
        with _plain_messages():
            function(**given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(function.__name__, cls=_Sectioned, help=inspect.getdoc(function), no_args_is_help=True)(run)


@contextmanager
def _plain_messages() -> Iterator[None]:
    terminal.said.clear()
    with warnings.catch_warnings():
        warnings.simplefilter("always", LogitkitWarning)
        warnings.showwarning = lambda message, *_, **__: terminal.say("warning", str(message))
        try:
            yield
            return
        except BrokenPipeError:  # as after `| head`, which Typer ends quietly
            raise
        except InputError as error:
            message = str(error)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
        except MemoryError:
            message = "There is not enough memory. Use fewer rows or terms."
    terminal.say("error", message)
    raise typer.Exit(UNUSABLE_INPUT)


class _Sectioned(TyperCommand):
    """Typer's plain help would list every option under one heading."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = f"{parameter.param_type_name.title()}s"
                sections[getattr(parameter, "rich_help_panel", None) or usual].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
