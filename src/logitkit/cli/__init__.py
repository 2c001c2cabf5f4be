"""The `logitkit` command. Each command imports what it needs when it runs, so that `--help` is quick."""

from typing import Annotated

import typer

from logitkit import __version__
from logitkit.cli.commands import register
from logitkit.cli.evaluate import evaluate
from logitkit.cli.export import export
from logitkit.cli.fit import fit
from logitkit.cli.predict import predict
from logitkit.cli.startup import prepare_process

# Plain help: Rich's takes longer to import than all the rest, and would read a user's brackets as markup.
app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"logitkit {__version__}")
        raise typer.Exit


@app.callback()
def _logitkit(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Logistic regression, from a CSV, Excel or Parquet file to a report.

    \b
      logitkit fit data.csv "admit ~ gre + gpa + C(rank)" --report report.html
      logitkit fit data.xlsx --outcome churned --save model.json
      logitkit evaluate model.json test.csv
      logitkit predict model.json new.csv -o scored.csv

    Results go to standard output, and notes to standard error. `logitkit COMMAND --help` lists a command's options.
    """


for command in (fit, evaluate, predict, export):
    register(app, command)


def main() -> None:
    prepare_process()
    app(prog_name="logitkit")
