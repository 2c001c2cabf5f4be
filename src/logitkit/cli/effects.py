"""`fit`'s options for risks, margins and subgroups."""

from typing import TYPE_CHECKING, Any

import click

from logitkit.cli import terminal
from logitkit.cli.commands import Option, between_commas, section

if TYPE_CHECKING:
    from logitkit.result import Result

EFFECTS = section(
    "A treatment's effect",
    Option("--risks", "VARIABLE", "Standardised risks at its levels, with risk differences and ratios."),
    Option("--subgroups", "VARIABLE", "Its odds ratio within the subgroups of each --by, with tests of interaction."),
    Option(
        "--by", "COLUMN", 'Subgroups for those and for margins, or a condition: "age >= 65". Repeat.', multiple=True
    ),
    Option("--at", "VARIABLE=A,B", "Values to give every row, for --risks and margins. Repeat.", multiple=True),
    Option("--population", None, "Limits of risks and margins for the population's mean, as a survey needs."),
)
TRUTHS = {"false": "0", "true": "1"}


def check_effects(values: dict[str, Any], has_margins: bool) -> None:
    """Before the fit. `values` are the command's options."""
    is_averaged = has_margins or values["risks"] is not None
    if values["subgroups"] is not None and not values["by"]:
        raise click.UsageError("--subgroups needs --by COLUMN.")
    if values["by"] and not is_averaged and values["subgroups"] is None:
        raise click.UsageError("--by goes with --risks, --subgroups or --show margins.")
    if (values["at"] or values["population"]) and not is_averaged:
        raise click.UsageError(f"--{'at' if values['at'] else 'population'} goes with --risks or --show margins.")
    if not all("=" in text for text in values["at"]):
        raise click.UsageError("--at takes VARIABLE=VALUES, such as age=40,60.")


def effect_tables(fit: "Result", values: dict[str, Any], has_margins: bool, level: float) -> dict[str, Any]:
    """With --subgroups, each --by is taken in turn, so the risks and margins are of all the rows."""
    at = dict(_variable_and_values(fit, text) for text in values["at"])
    by = list(values["by"]) if values["subgroups"] is None else None
    frames, population = {}, bool(values["population"])
    if has_margins and (at or by or population):
        frames["margins"] = fit.margins(level=level, at=at, by=by, population=population)
    if values["risks"] is not None:
        frames["risks"] = fit.risks(values["risks"], by, at, level, population=population)
    if values["subgroups"] is not None:
        frames["subgroups"] = fit.subgroups(values["subgroups"], values["by"], level)
    tables = {name: frame.to_dict(as_series=False) for name, frame in frames.items()}
    for columns in tables.values():
        if "note" in columns:
            columns["note"] = [note and terminal.with_options(note) for note in columns["note"]]
    return tables


def _variable_and_values(fit: "Result", text: str) -> tuple[str, list[Any]]:
    """Labels and dates stay as they were typed."""
    name, _, given = (part.strip() for part in text.partition("="))
    values: list[Any] = between_commas(given)
    if name in fit.design.categories or fit.design.variables.get(name) in ("text", "category", "date"):
        return name, values
    try:
        return name, [float(TRUTHS.get(value.lower(), value)) for value in values]
    except ValueError:
        return name, values
