# Writes bases.json: R's spline and polynomial bases, at new points inside and outside the data. Run it from here.
library(splines)
x <- round(exp(sin(1:40) * 2), 2)
tied <- c(rep(0, 14), x[1:26])
new <- c(-1, 0, 0.2, 1, 2.5, 7, 12)
bases <- list(
  "ns(x, 1)" = ns(x, 1), "ns(x, 2)" = ns(x, 2), "ns(x, df=5)" = ns(x, df = 5),
  "ns(x, knots=c(1, 3))" = ns(x, knots = c(1, 3)),
  "ns(x, 3, lower_bound=0.5, upper_bound=6)" = ns(x, 3, Boundary.knots = c(0.5, 6)),
  "ns(tied, 4)" = ns(tied, 4), "bs(tied, 6)" = bs(tied, 6),
  "bs(x, df=6)" = bs(x, df = 6), "bs(x, df=3, degree=1)" = bs(x, df = 3, degree = 1),
  "poly(x, 4)" = poly(x, 4), "poly(x, 10)" = poly(x, 10)
)
at_new <- lapply(bases, function(basis) matrix(predict(basis, new), length(new)))
jsonlite::write_json(list(version = R.version.string, x = x, tied = tied, new = new, bases = at_new), "bases.json", digits = NA)
