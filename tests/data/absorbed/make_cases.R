library(fixest)
panel <- read.csv("wagepan.csv")
columns <- c("married", "educ", "exper", "expersq", "hours", "lwage")

record <- function(factors, link) {
  # educ is constant within a man, and exper rises by one each year. fixest's test for that depends on the units.
  aliased <- c("educ", if ("year" %in% factors) "exper")
  formula <- paste("union ~", paste(setdiff(columns, aliased), collapse = "+"), "|", paste(factors, collapse = "+"))
  fit <- feglm(as.formula(formula), panel, binomial(link), glm.tol = 1e-14, glm.iter = 200, fixef.tol = 1e-11,
               notes = FALSE)
  plain <- ssc(K.adj = FALSE, G.adj = TRUE, G.df = "conventional")
  errors <- function(vcov) unname(sqrt(diag(vcov(fit, vcov = vcov, ssc = plain, vcov_fix = FALSE)))[columns])
  list(factors = I(factors), link = link, columns = columns, nobs = nobs(fit), loglik = as.numeric(logLik(fit)),
       n_levels = I(unname(fit$fixef_sizes)), coef = unname(coef(fit)[columns]), se = errors("iid"),
       se_by_nr = errors(~nr), se_by_nr_and_year = errors(~nr + year), first_sums = head(fit$sumFE, 40))
}

cases <- list(record("nr", "logit"), record(c("nr", "year"), "logit"), record(c("nr", "year"), "probit"),
              record(c("year", "nr"), "cloglog"), record(c("nr", "year", "occupation"), "logit"))
versions <- paste(R.version.string, "with fixest", packageVersion("fixest"))
jsonlite::write_json(list(versions = versions, cases = cases), "cases.json", digits = I(17), auto_unbox = TRUE, na = "null",
                     pretty = TRUE)
