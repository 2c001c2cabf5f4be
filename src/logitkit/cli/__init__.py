"""The `logitkit` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import click

from logitkit.cli.fit import fit
from logitkit.cli.saved import evaluate, export, pool, predict, scorecard, stability
from logitkit.cli.screen import screen
from logitkit.cli.startup import defer_numpy_tools, prepare_process
from logitkit.version import __version__


@click.group(
    commands=[evaluate, export, fit, pool, predict, scorecard, screen, stability],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="logitkit %(version)s")
def app() -> None:
    """Logistic regression, from a CSV, Excel or Parquet file to a report.

    \b
      logitkit fit data.csv "admit ~ gre + gpa + C(rank)" --report report.html
      logitkit fit data.xlsx --outcome churned --save model.json
      logitkit evaluate model.json test.csv
      logitkit predict model.json new.csv -o scored.csv

    Results go to standard output, and notes to standard error. `logitkit COMMAND --help` lists a command's options.
    """
    defer_numpy_tools()


def main() -> None:
    prepare_process()
    app(prog_name="logitkit")


# CPython keeps frames in blocks of 16 kB, and maps and unmaps a block for each call that crosses the end of one
# (https://github.com/python/cpython/issues/142183). Nested imports do so thousands of times, which costs a small fit
# 30 to 100 ms. A frame that claims 256 kB gets a block of twice that, and every call under it then fits in the rest.
main.__code__ = main.__code__.replace(co_stacksize=1 << 15)
