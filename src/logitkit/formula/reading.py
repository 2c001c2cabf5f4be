"""The columns of a file that a request needs."""

from logitkit.files import TableFile
from logitkit.formula.request import Request
from logitkit.frames import Table, as_table, make_plan
from logitkit.frames.parsing import columns_named
from logitkit.frames.plans import SIDES


def columns_needed(request: Request, file: TableFile) -> tuple[list[str], set[str]]:
    """Their names, spelt as the request spells them, and those that may mix numbers and words."""
    sides = [name for role in SIDES if isinstance(name := request.plan.get(role), str)]
    spelt = {column: name for name, column in file.match([*columns_named(request.formula), *sides]).items()}
    plan = make_plan(request.formula, [spelt.get(column, column) for column in file.header], **request.plan)
    specs = [plan.formula.outcome, *plan.formula.factors]
    labels = {spec.expr.value for spec in specs if spec.function == "C" and spec.expr.op == "column"}
    labels |= {name for role, name in plan.sides.items() if role in ("cluster", "strata")}
    if "order" in request.plan and plan.formula.outcome.expr.op == "column":
        labels.add(plan.formula.outcome.expr.value)
    # In the file's order, which `.` follows. A name that only follows a minus sign must exist, but may hold anything.
    used = set(plan.columns)
    needed, labels = used | set(spelt.values()), labels | (set(spelt.values()) - used)
    return [name for column in file.header if (name := spelt.get(column, column)) in needed], labels


def read_columns(request: Request, file: TableFile) -> tuple[Table, list[str]]:
    names, labels = columns_needed(request, file)
    read = file.read(names, categorical=labels)
    table = as_table(read.frame)
    table.origin = read.origin
    return table, read.notes
