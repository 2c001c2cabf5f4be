"""The scikit-learn front door. Its classifiers import scikit-learn."""
