"""Models that leave the process: a JSON file, SQL, and scoring a row or a file at a time.

Loading a formula's model and scoring with it need only NumPy. docs/model-format.md describes the file.
"""

from typing import Any

from logitkit.checked_json import Node
from logitkit.model.document import FilePath, read_document, reading
from logitkit.model.model import Model
from logitkit.model.stored import scoring_from
from logitkit.result.saving import result_from

__all__ = ["load", "load_model"]


def load(path: FilePath) -> Any:
    """The result or the estimator that `save` wrote. The file is only data: nothing in it is run."""
    with reading(path):
        document = read_document(path)
        scoring = scoring_from(document["model"])
        if "estimator" not in document:
            return result_from(scoring, document["fit"], document["version"].count())
        from logitkit.estimator.storing import restored

        return restored(scoring, document["estimator"])


def load_model(path: FilePath) -> Model:
    """Only what scoring needs. An estimator's file loads like any other, and without scikit-learn."""
    with reading(path):
        document = read_document(path)
        scoring = scoring_from(document["model"])
        if document["version"].count() == 1 and "fit" in document:  # which names the strata only there
            scoring = scoring._replace(strata=document["fit"]["columns"]["strata"].optional(Node.text))
        return scoring.as_model()
