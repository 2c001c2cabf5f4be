library(fixest)
panel <- read.csv("wagepan.csv")
columns <- c("married", "educ", "exper", "expersq", "hours", "lwage")

record <- function(factors, link) {
  # educ is constant within a man, and exper rises by one each year. fixest's test for that depends on the units.
  aliased <- c("educ", if ("year" %in% factors) "exper")
  formula <- paste("union ~", paste(setdiff(columns, aliased), collapse = "+"), "|", paste(factors, collapse = "+"))
  run <- function(rows, start = NULL) {
    feglm(as.formula(formula), panel[rows, ], binomial(link), etastart = start, glm.tol = 3e-13, glm.iter = 200,
          fixef.tol = 1e-11, notes = FALSE)
  }
  fit <- run(TRUE)
  # Scoring stops on the change in deviance, which leaves cloglog over 1e-6 errors short. Restarts finish the job.
  rows <- obs(fit)
  for (restart in 1:10) fit <- run(rows, fit$linear.predictors)
  plain <- ssc(K.adj = FALSE, G.adj = TRUE, G.df = "conventional")
  errors <- function(...) unname(sqrt(diag(vcov(fit, ..., ssc = plain, vcov_fix = FALSE)))[columns])
  list(factors = I(factors), link = link, columns = columns, nobs = nobs(fit), loglik = as.numeric(logLik(fit)),
       n_levels = I(unname(fit$fixef_sizes)), coef = unname(coef(fit)[columns]), se = errors("iid"),
       se_by_nr = errors(cluster = panel[rows, "nr"]),
       se_by_nr_and_year = errors(cluster = panel[rows, c("nr", "year")]), first_sums = head(fit$sumFE, 40))
}

cases <- list(record("nr", "logit"), record(c("nr", "year"), "logit"), record(c("nr", "year"), "probit"),
              record(c("year", "nr"), "cloglog"), record(c("nr", "year", "occupation"), "logit"))
versions <- paste(R.version.string, "with fixest", packageVersion("fixest"))
jsonlite::write_json(list(versions = versions, cases = cases), "cases.json", digits = I(17), auto_unbox = TRUE, na = "null",
                     pretty = TRUE)
