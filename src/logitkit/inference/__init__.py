"""From a dataset to `Estimates`, and from those to tests, intervals, effects and diagnostics.

Making estimates
    fitting                     `estimate`, which runs the engine and keeps its `optimum`
    covariance, scores          sandwiches, and the sums of scores that they are made of
    dependencies                the relations that made columns aliased, so that a new row can be checked
    resampling                  refits to resampled rows, and alpha by cross-validation where bins were learnt
    refitting, pooling          the same rows under other terms; Rubin's rules over imputations

From the estimates alone, so that a saved result will do
    intervals, wald, linearity  limits of parameters and predictions; Wald's tests; that of a curve being a line
    ratios, variable_values     odds ratios, variable by variable; the values that they compare

With the training rows
    descriptions, population    counts and quartiles; how the rows fall in bins. A saved result keeps both
    margins, averages           marginal effects and risks; the means over rows that they come from
    unconditional               their errors as estimates of a population's
    subgroups, by_option        a ratio within each subgroup; what by= names
    profiles, nested            profile limits; tests between nested models
    proportional_odds           the model with an odds ratio at each threshold
    diagnostics                 residuals, influence and collinearity

`significance` has the distributions, `roots` the algebra of covariances, and `aliasing` says what is estimable.
The other modules do the same work for random or absorbed effects.
"""
