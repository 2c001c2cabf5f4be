"""All that is kept of many fits, and its "many" section in a model file or a pickle. See docs/model-format.md."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.checked_json import Node, written
from logitkit.design.columns import KINDS as COLUMN_KINDS
from logitkit.design.values import Level
from logitkit.many.findings import Findings, new_findings
from logitkit.model.model import Model
from logitkit.model.stored import model_from, model_section
from logitkit.privacy import MIN_ROWS, Shareable, for_files

KINDS = ("predictors", "outcomes", "by")
NUMBERS = ("coef", "se", "p", "lower", "upper", "events")
COUNTS = ("fit", "df", "nobs")
TEXTS = ("term", "family", "method", "note")
WITHHELD = Shareable("Not fitted. The reason may quote the data, so it was shown only at the time.")


class Record(NamedTuple):
    kind: str  # the keyword that was given: one of `KINDS`
    formula: str
    names: Sequence[Level]
    findings: Findings
    notes: list[str]
    library: str  # whose frames the tables are
    by: str | None = None
    by_kind: str = "text"  # of that column
    template: Model | None = None  # the design of the loop's fits, with every coefficient 0
    models: dict[int, Model] = {}  # noqa: RUF012


def for_sharing(record: Record) -> Record:
    """As a file or a report may show it. Unlike a pickle, those do not count the events among a handful of rows."""
    record = _without_private_notes(record)
    events = np.where(record.findings.nobs < MIN_ROWS, np.nan, record.findings.events)
    return record._replace(findings=record.findings._replace(events=events))


def _without_private_notes(record: Record) -> Record:
    notes = np.array(
        [note if note is None or isinstance(note, Shareable) else WITHHELD for note in record.findings.note], object
    )
    return record._replace(findings=record.findings._replace(note=notes), notes=for_files(record.notes))


def record_section(record: Record, is_file: bool) -> dict[str, Any]:
    """A file holds less than a pickle: see `for_sharing` and `model_section`."""
    record = for_sharing(record) if is_file else _without_private_notes(record)
    rows = record.findings
    nobs = rows.first_rows().nobs if is_file else np.zeros(len(record.names), int)
    columns = rows._asdict()
    table = {name: written(columns[name]) for name in NUMBERS}
    table |= {name: columns[name].tolist() for name in (*COUNTS, *TEXTS)}
    table["note"] = [note and str.__str__(note) for note in table["note"]]  # a pickle need not name their class
    return {
        "kind": record.kind,
        "formula": record.formula,
        "names": list(record.names),
        "notes": list(map(str.__str__, record.notes)),
        "library": record.library,
        "table": table | {"profiled": np.flatnonzero(rows.is_profiled).tolist()},
        "by": record.by,
        "by_kind": record.by_kind,
        "template": record.template and model_section(record.template, n_rows=int(nobs.sum())),
        "models": [
            {"fit": k, "model": model_section(model, n_rows=int(nobs[k]))} for k, model in record.models.items()
        ],
    }


def record_from(node: Node) -> Record:
    names, by = node["names"].labels(), node["by"].optional(Node.text)
    findings, template = _findings(node["table"], len(names)), node["template"].optional(model_from)
    models = {entry["fit"].count(): model_from(entry["model"]) for entry in node["models"].items()}
    node["models"].require(all(place < len(names) for place in models), "names a fit that the table lacks")
    kind = node["kind"].choice(KINDS)
    node.require((kind == "by") == (by is not None) == (template is not None), "lacks the segments' column or design")
    if template is not None:
        every = template, *models.values()
        node.require(not any(model.has_several_classes for model in every), "holds a model that is not binary")
        looped = findings.term[~np.isnan(findings.coef) & ~np.isin(findings.fit, list(models))]
        node["table"].require(set(looped) <= set(template.terms), "has a term that the design lacks")
    notes: list[str] = list(map(Shareable, node["notes"].texts()))
    by_kind = node["by_kind"].choice(COLUMN_KINDS) if "by_kind" in node else "text"
    formula, library = node["formula"].text(), node["library"].text()
    return Record(kind, formula, names, findings, notes, library, by, by_kind, template, models)


def _findings(node: Node, n_fits: int) -> Findings:
    columns: dict[str, Any] = {name: node[name].counts() for name in COUNTS}
    n_rows = len(columns["fit"])
    node.require(all(len(values) == n_rows for values in columns.values()), "has columns of different lengths")
    is_whole = (np.diff(columns["fit"]) >= 0).all() and np.array_equal(np.unique(columns["fit"]), np.arange(n_fits))
    node["fit"].require(is_whole, "should list every fit, in order")
    columns |= {name: node[name].numbers(n_rows) for name in NUMBERS}
    node["p"].require(not ((columns["p"] < 0) | (columns["p"] > 1)).any(), "should lie between 0 and 1")
    for name in TEXTS:
        columns[name] = node[name].listed(n_rows)
        node[name].require(set(map(type, columns[name])) <= {str, type(None)}, "should hold only text and null")
    columns["note"] = [note and Shareable(note) for note in columns["note"]]
    return new_findings(n_rows, **columns, is_profiled=np.isin(np.arange(n_rows), node["profiled"].counts()))
