"""Logistic regression that is fast, right by default, and complete."""
