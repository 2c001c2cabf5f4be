# Usage: Rscript entrants.R ENTRANT DATA.csv. Each line of input is a tolerance at which to run the entrant, or
# "figures", which prints those of the last run. Each is answered by one line.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[2], stringsAsFactors = TRUE)
formula <- reformulate(setdiff(names(data), c("y", "group")), "y")
graded <- transform(data, y = factor(y, ordered = TRUE))

entrant <- function(run, figures = identity) list(run = run, figures = figures)

# With one case in each stratum, Breslow's likelihood is the exact one, and much faster.
clogit_by <- function(method) function() {
  library(survival)
  matched <- update(formula, . ~ . + strata(group))
  entrant(function(tol) clogit(matched, data, method = method, eps = tol, toler.chol = 1e-15), coef)
}

feglm_with <- function(link, vcov, figures) function() {
  fixest::setFixest_nthreads(0)  # all cores
  entrant(function(tol) fixest::feglm(formula, data, binomial(link), vcov = vcov, glm.tol = tol), figures)
}

# Each does its untimed set-up. Every fit includes its standard errors.
entrants <- list(
  confint = function() {
    fit <- glm(formula, binomial, data)
    entrant(function(tol) suppressMessages(confint(fit)), t)
  },
  risks = function() {
    loadNamespace("marginaleffects")
    fit <- glm(formula, binomial, data)
    entrant(
      function(tol) list(
        marginaleffects::avg_predictions(fit, variables = "c0", type = "response"),
        marginaleffects::avg_comparisons(fit, variables = "c0"),
        marginaleffects::avg_comparisons(fit, variables = "c0", comparison = "ratioavg")
      ),
      function(tables) unlist(lapply(tables, function(table) c(table$estimate, table$std.error)))
    )
  },
  validate = function() {
    fit <- rms::lrm(formula, data, x = TRUE, y = TRUE)
    entrant(function(tol) rms::validate(fit, B = 200), function(table) (table["Dxy", "index.corrected"] + 1) / 2)
  },
  clm = function() {
    loadNamespace("ordinal")
    entrant(
      function(tol) ordinal::clm(formula, data = graded, gradTol = tol, relTol = tol, convergence = "silent"),
      function(fit) t(predict(fit, data[-1])$fit)
    )
  },
  polr = function() entrant(
    function(tol) MASS::polr(formula, graded, Hess = TRUE, control = list(reltol = tol)),
    function(fit) t(fitted(fit))
  ),
  orm = function() {
    loadNamespace("rms")
    entrant(
      function(tol) list(fit <- rms::orm(formula, data, eps = tol, gradtol = 1e9, compstats = FALSE), vcov(fit)),
      function(result) t(predict(result[[1]], data, type = "fitted.ind"))
    )
  },
  "clogit exact" = clogit_by("exact"),
  "clogit breslow" = clogit_by("breslow"),
  "feglm absorbed" = function() {
    fixest::setFixest_nthreads(0)
    absorbing <- as.formula(paste("y ~", paste(grep("^x", names(data), value = TRUE), collapse = "+"), "| group + year"))
    adjustment <- fixest::ssc(K.adj = FALSE)  # G / (G - 1) alone
    entrant(
      function(tol) fixest::feglm(absorbing, data, binomial, vcov = ~group, ssc = adjustment, glm.tol = tol),
      function(fit) c(coef(fit), log(fit$se))
    )
  },
  "feglm probit" = feglm_with("probit", "iid", fitted),
  "feglm hetero" = feglm_with("logit", "hetero", function(fit) fit$se / abs(coef(fit))),
  "feglm cluster" = feglm_with("logit", ~group, function(fit) fit$se / abs(coef(fit)))
)

set.seed(0)
chosen <- entrants[[arguments[1]]]()
requests <- file("stdin", "r")
result <- NULL
while (length(request <- readLines(requests, 1))) {
  if (request != "figures") {
    result <- suppressWarnings(chosen$run(as.numeric(request)))
  } else if (!is.null(result)) {
    cat(sprintf("%.17g", chosen$figures(result)))
  }
  cat("\n")
}
