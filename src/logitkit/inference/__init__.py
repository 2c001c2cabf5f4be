"""From a fit and its data set to standard errors, tests, intervals, effects and diagnostics."""
