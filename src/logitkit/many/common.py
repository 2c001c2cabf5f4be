"""What all the fits of one call have in common: the options, the usable rows, and the design learnt from them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.batched import SharedRows, covariates_alone
from logitkit.dataset.from_table import from_table, prepare, sampling_of
from logitkit.dataset.groupings import group_codes
from logitkit.dataset.observations import MAX_UNPACKED_ENTRIES, Observations
from logitkit.dataset.request import Request
from logitkit.dataset.sampling import Sampling
from logitkit.dataset.selection import select_rows
from logitkit.design import Design, Plan, Table
from logitkit.design.calls import Spec
from logitkit.design.parsing import columns_named
from logitkit.design.plans import roles_named, subset_columns
from logitkit.design.summaries import is_learnt
from logitkit.engine.fitting import REMEDIES
from logitkit.errors import collecting_warnings
from logitkit.inference.fitting import refit
from logitkit.matrices.codes import distinct
from logitkit.model.model import Model

# The loop knows these. Any other option or role sends every fit to the engine.
LOOP_OPTIONS = {"weight_type", "subset", "event", "reference", "model", "weights", "trials", "offset", "cluster"}
LOOP_ROLES = {"weights", "trials", "offset", "cluster"}
MAX_LOOP_COLUMNS = 200  # the loop's columns are dense, and it takes an exact Hessian at most steps


@dataclass(frozen=True, eq=False)
class Common:
    request: Request  # with the meaning of the weights settled, so that it is the same in every fit
    plan: Plan
    table: Table  # every row of the columns that the formula and the options name
    usable: Observations
    design: Design
    sampling: Sampling
    notes: list[str]

    @property
    def n_jobs(self) -> int | None:
        return self.request.settings.n_jobs

    def with_rows(self, table: Table) -> "Common":
        """The same design, on some of its rows."""
        return replace(self, table=table, usable=select_rows(self.plan, table))

    def suits_loop(self, n_rows: int) -> bool:
        """Whether the loop can make these fits, when none has more than `n_rows`."""
        settings, n_columns = self.request.settings, self.design.n_columns
        is_plain = settings.link == "logit" and settings.solver == "auto" and not settings.penalty.is_active
        return (
            is_plain
            and not settings.penalty.l1_ratio  # which earns a warning
            and settings.on_separation in tuple(REMEDIES)
            and self.request.plan.keys() <= LOOP_OPTIONS
            and self.plan.roles.keys() <= LOOP_ROLES
            and settings.group_effects is None
            and n_columns <= min(MAX_LOOP_COLUMNS, MAX_UNPACKED_ENTRIES // max(n_rows, 1))
        )

    def learnt_factors(self) -> list[Spec]:
        """Those whose columns depend on which rows are used, as a spline's do through its knots."""
        specs = self.plan.formula.outcome, *self.plan.formula.factors
        return [spec for spec in specs if spec.function not in (None, "C") or not is_learnt(spec.expr)]

    def template(self) -> Model:
        """A model with no effects, which encodes new rows and reads their offsets."""
        design = self.design
        return Model(
            design, self.request.settings.family(2), design.classes, np.zeros(design.n_columns), self.plan.roles
        )

    def outcome(self) -> Floats:
        y = self.design.encode_outcome(self.usable.table)
        return np.require(y if self.usable.trials is None else np.rint(y), np.float64, ["C", "W"])

    def shared_rows(self) -> SharedRows:
        rows, design, cluster = self.usable, self.design, self.plan.roles.get("cluster")
        return SharedRows(
            design.encode(rows.table, "all").blocks,
            rows.table.n_rows,
            design.n_columns,
            design.intercept,
            rows.weights if rows.weights is None else rows.weights / self.sampling.weight_scale,
            rows.trials if rows.trials is None else np.rint(rows.trials),
            rows.offset,
            None if cluster is None else group_codes(rows.table[cluster]),
            self.sampling.weight_type == "sampling",
            self.sampling.cov,
        )

    def independent_rows(self) -> tuple[SharedRows, list[str]]:
        """`shared_rows` without the aliased columns, which would be aliased in every fit, and the names of those."""
        rows, names = self.shared_rows(), self.design.column_names
        lines = rows.lines()
        if covariates_alone(rows, lines, rows.shares(self.outcome())) is not None:
            return rows, []
        with collecting_warnings():
            settings = replace(self.request.settings, on_separation="firth")
            params = refit(from_table(self.request, self.table), settings).params
        kept = np.flatnonzero(~np.isnan(params))
        rows = rows._replace(blocks=list(lines[kept[int(rows.intercept) :]]), n_columns=len(kept))
        return rows, [name for name, value in zip(names, params, strict=True) if np.isnan(value)]

    def psu_counts(self, segments: Ints, n_segments: int) -> Floats:
        """A survey's PSUs in each segment, given each row's. One with no usable row still counts."""
        if "cluster" in self.plan.roles:
            psus, labels = self.table[self.plan.roles["cluster"]].coded
            segments = distinct((segments.astype(np.intp) * len(labels) + psus)[psus >= 0])[0] // max(len(labels), 1)
        return np.bincount(segments[segments >= 0], minlength=n_segments).astype(np.float64)


def common_to(request: Request, table: Table) -> Common:
    settings = request.settings
    design, usable, notes, plan, summary = prepare(request.formula, table, settings.n_jobs, **request.plan)
    sampling, doubts = sampling_of(settings, plan, summary)
    if sampling.weight_type is not None:
        request = request._replace(plan=request.plan | {"weight_type": sampling.weight_type})
    needed = {*plan.columns, *columns_named(request.formula)}
    return Common(
        request, plan, table.select(name for name in table if name in needed), usable, design, sampling, notes + doubts
    )


def without_screened(table: Table, screened: Any, request: Request) -> Table:
    """The table less the `screened` columns, so that `.` does not stand for them. Those that are named stay."""
    named = {*columns_named(request.formula), *roles_named(request.plan).values()}
    left_out = set(screened) - named - set(subset_columns(request.plan, table))  # type: ignore[arg-type]
    return Table([name for name in table if name not in left_out], table.__getitem__, table.n_rows, table.origin)
