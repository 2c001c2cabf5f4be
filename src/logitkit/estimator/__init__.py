"""The scikit-learn front door. Importing it imports scikit-learn."""

from logitkit.estimator.classifier import LogitRegression

__all__ = ["LogitRegression"]
