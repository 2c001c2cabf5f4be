"""How well a model predicts: on new rows, on its own, or corrected for optimism. See docs/evaluation.md."""

from logitkit.evaluation.bootstrap import validate
from logitkit.evaluation.judging import evaluate, evaluate_scores
from logitkit.evaluation.records import Evaluation, Figures, Validation

__all__ = ["Evaluation", "Figures", "Validation", "evaluate", "evaluate_scores", "validate"]
