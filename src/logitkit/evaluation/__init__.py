"""How well a model predicts: on new rows, on its own, or corrected for optimism. See docs/evaluation.md."""

from logitkit.evaluation.bootstrap import Validation, validate
from logitkit.evaluation.figures import Figures
from logitkit.evaluation.judging import Evaluation, evaluate

__all__ = ["Evaluation", "Figures", "Validation", "evaluate", "validate"]
