"""From a dataset to estimates, and from those to tests, intervals, effects and diagnostics.

`fitting.estimate` makes `Estimates`. The modules that read them differ in what else they need:

- the estimates alone, so that a saved result will do: `wald`, `intervals` and `ratios`;
- the `Dataset` too: `descriptions`, `averages`, `margins` and the residuals in `diagnostics`;
- the engine's `Optimum` too: `covariance`, `profiles`, `nested`, `proportional_odds`, `refitting`, `subgroups` and
  the rest of `diagnostics`.

`pooling` makes one `Estimates` of those of several imputations.
"""
