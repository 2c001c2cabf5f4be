"""How well a model predicts: on new rows, on its own, or corrected for optimism. See docs/evaluation.md."""

from logitkit.evaluation.bootstrap import validate
from logitkit.evaluation.comparison import AucComparison, compare_auc
from logitkit.evaluation.drift import stability
from logitkit.evaluation.judging import evaluate, evaluate_scores
from logitkit.evaluation.points import Scorecard, scorecard
from logitkit.evaluation.records import Evaluation, Figures, Validation

__all__ = [
    "AucComparison",
    "Evaluation",
    "Figures",
    "Scorecard",
    "Validation",
    "compare_auc",
    "evaluate",
    "evaluate_scores",
    "scorecard",
    "stability",
    "validate",
]
