"""Opening a model file, which docs/model-format.md describes. A formula's model needs only NumPy to load and score."""

from dataclasses import replace
from typing import Any

from logitkit.checked_json import Node
from logitkit.errors import InputError
from logitkit.model.document import FilePath, read_document, reading
from logitkit.model.model import Model
from logitkit.model.stored import model_from
from logitkit.result import Result
from logitkit.result.saving import estimates_from

__all__ = ["load", "load_model"]


def load(path: FilePath) -> Any:
    """The result or the estimator that `save` wrote. The file is only data: nothing in it is run."""
    with reading(path):
        document = read_document(path)
        if "estimator" in document:
            return _estimator(document)
        if "many" in document:
            return _many_fits(document)
        return Result(estimates_from(model_from(document["model"]), document["fit"], document["version"].count()))


def _many_fits(document: Node) -> Any:
    from logitkit.many.results import ManyFits
    from logitkit.many.storing import record_from

    return ManyFits(record_from(document["many"]))


def _estimator(document: Node) -> Any:
    from logitkit.estimator.classifier import LogitRegression
    from logitkit.estimator.cv import LogitRegressionCV
    from logitkit.estimator.storing import restore

    kinds = {kind.__name__: kind for kind in (LogitRegression, LogitRegressionCV)}
    estimator = kinds[document["estimator"]["class"].choice(kinds)]()
    restore(estimator, document["model"], document["estimator"])
    return estimator


def load_model(path: FilePath, may_have_segments: bool = False) -> Model:
    """Only what scoring needs. An estimator's file loads like any other, and without scikit-learn.

    With `may_have_segments`, fits by segment give a model that can only score tables.
    """
    with reading(path):
        document = read_document(path)
        if "many" in document:
            if may_have_segments and document["many"]["by"].value is not None:
                from logitkit.many.routing import segmented_model
                from logitkit.many.storing import record_from

                return segmented_model(record_from(document["many"]))
            raise InputError("It holds many fits. Open it with logitkit.load, or save fits[name] for one model.")
        model = model_from(document["model"])
        if document["version"].count() > 1 or "fit" not in document:
            return model
        strata = document["fit"]["columns"]["strata"].optional(Node.text)  # version 1 names them only there
        return model if strata is None else replace(model, roles=model.roles | {"strata": strata})
