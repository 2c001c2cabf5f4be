"""What `logit_many` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.design import INTERCEPT
from logitkit.design.factors import find_level, level_index
from logitkit.design.tables import to_frame
from logitkit.design.values import Level, counted, listed, suggestion
from logitkit.errors import InputError
from logitkit.inference.significance import DEFAULT_LEVEL, critical_value
from logitkit.many.findings import Findings, joined
from logitkit.many.routing import SegmentedModel, segmented_model
from logitkit.many.storing import Record, for_sharing, record_from, record_section
from logitkit.model.document import envelope, opened, write_document
from logitkit.result import Result

if TYPE_CHECKING:  # a saved table opens without the engine
    from logitkit.many.form import Form

SAME_FIT = 1e-3  # in standard errors: a fit that is made again and moves by more has been given other data


class ManyFits:
    """The fits of `logit_many`. Start with `coefficients()`; `fits[name]` is one fit's whole `Result`.

    Attributes
    ----------
    names : The predictors, outcomes or segments, in order. Iterating gives them too.
    formula : As it was given.
    notes : What was done to the data, and how many fits need attention.
    """

    __module__ = "logitkit"  # so that a pickle names nothing internal

    def __init__(self, record: Record, form: "Form | None" = None) -> None:
        self._record, self._form = record, form

    @property
    def names(self) -> Sequence[Level]:
        return list(self._record.names)

    @property
    def formula(self) -> str:
        return self._record.formula

    @property
    def notes(self) -> list[str]:
        return self._record.notes

    def __len__(self) -> int:
        return len(self._record.names)

    def __iter__(self) -> Iterator[Level]:
        return iter(self._record.names)

    def __contains__(self, name: object) -> bool:
        return find_level(self._places, name) >= 0

    def __repr__(self) -> str:
        record = self._record
        what = counted(len(self), "segment" if record.kind == "by" else record.kind.removesuffix("s"))
        return f"<ManyFits: {record.formula}, {what}{f' of {record.by}' if record.by else ''}>"

    def __getitem__(self, name: Any) -> Result:
        """It is fitted again from the data, so that thousands of results need not be held."""
        place = find_level(self._places, name)
        if place < 0 and self._record.kind != "by" and isinstance(name, int | np.integer) and 0 <= name < len(self):
            place = int(name)
        if place < 0:
            raise KeyError(f"There is no fit {name!r}. {suggestion(str(name), map(str, self), 'fits')}")
        rows = self._record.findings.of_fit(place)
        if rows.method[0] is None:
            raise InputError(f"{name!r} could not be fitted. {rows.note[0]}")
        estimates = self._require_form("One fit's whole result").estimate(place)
        again = dict(zip(estimates.model.param_names, estimates.model.params, strict=True))
        moves = np.array([again.get(term, np.nan) for term in rows.term]) - rows.coef
        if estimates.nobs != rows.nobs[0] or (np.abs(moves) > SAME_FIT * np.fmax(rows.se, np.abs(rows.coef))).any():
            raise InputError(f"The data of {name!r} have been changed since it was fitted. Call logit_many again.")
        return Result(replace(estimates, library=self._record.library))

    def coefficients(self, level: float = 0.95) -> Any:
        """A frame of fit, term, coef, se, p, q, lower, upper, nobs, events, method and note.

        `q` is Benjamini and Hochberg's false discovery rate: over the predictors or, otherwise, over the fits for each
        term. With `predictors=`, only the screened terms are listed, and a category's first row is its joint test.
        A fit that could not be made has one row, whose `note` gives the reason.
        """
        return self._frame(self._at_level(level))

    def tests(self, term: str | None = None) -> Any:
        """The rows of `coefficients` that test one `term`, or else the predictors, with the smallest p-value first.

        With outcomes or segments, `term` may be left out if the model has one slope.
        """
        rows = self._record.findings
        rows = rows.take(~np.isnan(rows.p) & (rows.family != None))  # noqa: E711
        families = list(dict.fromkeys(rows.family))
        if not families:
            raise InputError("No fit has a p-value, as when all are penalised or none could be made.")
        if term is not None and self._record.kind == "predictors":
            raise InputError("With predictors=, the tests are those of the predictors. Drop term=.")
        slopes = [family for family in families if family != INTERCEPT] or families
        if term is None and len(slopes) > 1:
            raise InputError(f"Each fit has several terms, so give one as term=. They are {listed(slopes)}.")
        if term is not None and term not in families:
            raise InputError(f"There is no term {term!r}. {suggestion(str(term), families, 'terms')}")
        rows = rows.take(rows.family == (term or slopes[0]))
        return self._frame(rows.take(np.argsort(rows.p, kind="stable")))

    def _frame(self, rows: Findings) -> Any:
        names = self._record.names
        kinds = set(map(type, names))
        if kinds in ({int}, {float}, {bool}) and (numbers := np.array(names)).dtype != object:
            fit: Any = numbers[rows.fit]
        else:
            fit = np.array(list(map(str, names)), object)[rows.fit].tolist()
        columns = {
            "fit": fit, "term": rows.term.tolist(), "coef": rows.coef.copy(), "se": rows.se.copy(), "p": rows.p.copy(),
            "q": rows.q_values(), "lower": rows.lower.copy(), "upper": rows.upper.copy(), "nobs": rows.nobs.copy(),
            "events": rows.events.copy(), "method": rows.method.tolist(),
            "note": [note and str.__str__(note) for note in rows.note.tolist()],
        }  # fmt: skip
        return to_frame(columns, self._record.library)

    def predict(self, new: Any, offset: Any = None) -> Floats:
        """With `by=`, each row's probability of the event by its own segment's model. NaN if an input is missing.

        It is NaN too, with one warning, where the segment has no model or never had the row's level of a category.
        """
        return self._model.predict(new, offset)

    def report(self, path: Any, level: float = 0.95) -> None:
        """Write one self-contained HTML page: the strongest results, and the volcano and Q-Q plots."""
        from logitkit.report.screens import render
        from logitkit.writing import replacing

        record, rows = self._record, self._record.findings
        tested = list(dict.fromkeys(rows.family[~np.isnan(rows.p)]))
        terms = [None] if tested and record.kind == "predictors" else [term for term in tested if term != INTERCEPT]
        shown = ManyFits(for_sharing(record._replace(findings=self._at_level(level))))
        page = render(shown, terms, level).encode()
        with replacing(path) as file:
            file.write(page)

    def save(self, path: Any) -> None:
        """Write a JSON file for `logitkit.load`, with the table and any segments' models, and no training rows."""
        write_document(path, many=record_section(self._record, is_file=True))

    def __getstate__(self) -> dict[str, Any]:
        return envelope(many=record_section(self._record, is_file=False))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._record, self._form = record_from(opened(state)["many"]), None

    def __copy__(self) -> "ManyFits":  # unlike a pickle, a copy keeps its way to the training rows
        return ManyFits(self._record._replace(notes=list(self.notes)), self._form)

    def __deepcopy__(self, memo: Any) -> "ManyFits":
        return self.__copy__()

    @cached_property
    def _places(self) -> dict[Level, int]:
        return level_index(self._record.names)

    @cached_property
    def _model(self) -> SegmentedModel:
        return segmented_model(self._record)

    def _at_level(self, level: float) -> Findings:
        """Profile limits are kept at one level, so those fits are made again for another."""
        rows = self._record.findings
        critical_value(level)
        if level == DEFAULT_LEVEL:
            return rows
        profiled = np.unique(rows.fit[rows.is_profiled]).tolist()
        again = [self._require_form("A profile interval at that level").by_engine(k, level)[1] for k in profiled]
        return joined([rows.take(~rows.is_profiled).with_wald_tests(level), *again])

    def _require_form(self, purpose: str) -> "Form":
        if self._form is None:
            raise InputError(
                f"{purpose} needs the training data, which saved or pickled fits do not hold. Call logit_many again, "
                "or save fits[name] itself."
            )
        return self._form
