# Records references.json from the files in data/. Run it from this directory: Rscript record.R
suppressMessages({library(lme4); library(glmmTMB); library(ordinal); library(jsonlite)})

read <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
term <- function(groups, slopes = c(), correlated = TRUE)
  list(groups = groups, slopes = I(as.character(slopes)), correlated = correlated)

random_part <- function(term)
  sprintf("(%s %s %s)", paste(c("1", term$slopes), collapse = " + "), if (term$correlated) "|" else "||", term$groups)

by_lme4 <- function(formula, data, link, points) {
  # At their defaults, the inner and outer tolerances leave errors of more than 0.001 standard errors.
  control <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-9, maxfun = 1e5))
  fit <- glmer(formula, data, binomial(link), nAGQ = points, control = control)
  y <- getME(fit, "y"); trials <- weights(fit)
  # With several points, lme4 reports the log-likelihood less the saturated model's.
  saturated <- if (points > 1) sum(dbinom(round(y * trials), trials, y, log = TRUE)) else 0
  effects <- ranef(fit)[[1]]
  list(coef = as.list(fixef(fit)), errors = I(sqrt(diag(as.matrix(vcov(fit))))),
       log_likelihood = as.numeric(logLik(fit)) + saturated - sum(lchoose(trials, round(y * trials))),
       covariances = unname(lapply(VarCorr(fit), function(v) v[, , drop = FALSE])),
       sd_limits = if (points == 1) unname(confint(fit, "theta_", quiet = TRUE)[1, ]),
       modes = I(head(effects[, 1], 10)), mode_errors = I(head(sqrt(attr(effects, "postVar")[1, 1, ]), 10)))
}

by_glmmTMB <- function(formula, data, link, points) {
  fit <- glmmTMB(formula, data, binomial(link))
  # Newton's method finishes what nlminb leaves.
  objective <- fit$obj; par <- fit$fit$par
  hessian <- numDeriv::jacobian(objective$gr, par, method.args = list(r = 2))
  for (step in 1:3) par <- par - solve(hessian, drop(objective$gr(par)))
  errors <- sqrt(diag(solve(hessian))); is_coef <- names(par) == "beta"
  loss <- as.numeric(objective$fn(par)); report <- objective$report(objective$env$last.par)
  covariances <- Map(function(sd, r) outer(sd, sd) * (if (length(r) > 1) r else diag(length(sd))), report$sd, report$corr)
  response <- model.response(model.frame(fit))
  ways <- if (is.matrix(response)) sum(lchoose(rowSums(response), response[, 1])) else 0
  list(coef = as.list(setNames(par[is_coef], names(fixef(fit)$cond))), errors = I(errors[is_coef]),
       log_likelihood = -loss - ways, covariances = covariances,
       log_sd_errors = I(head(errors[!is_coef], sum(lengths(report$sd)))))
}

by_clmm <- function(formula, data, link, points) {
  data$rating <- ordered(data$rating); data$judge <- factor(data$judge)
  fit <- clmm(formula, data, nAGQ = points, control = clmm.control(method = "ucminf", grtol = 1e-8, gradTol = 1e-6))
  list(coef = as.list(coef(fit)), errors = I(sqrt(diag(vcov(fit)))[seq_along(coef(fit))]),
       log_likelihood = as.numeric(logLik(fit)), covariances = unname(lapply(VarCorr(fit), function(v) v[, , drop = FALSE])))
}

case <- function(data, outcome, fixed, terms, program, points = 1, link = "logit", trials = NULL, offset = NULL) {
  left <- if (is.null(trials)) outcome else sprintf("cbind(%s, %s - %s)", outcome, trials, outcome)
  right <- c(fixed, if (!is.null(offset)) sprintf("offset(log(%s))", offset), sapply(terms, random_part))
  formula <- paste(left, "~", paste(right, collapse = " + "))
  name <- paste(data, paste(sapply(terms, random_part), collapse = " "), link, points, program)
  message(name)
  rows <- read(data)
  if (data == "cbpp") rows$period <- factor(rows$period)
  expect <- get(paste0("by_", program))(as.formula(formula), rows, link, points)
  list(name = name, formula = formula, data = data, outcome = outcome, trials = trials, log_offset = offset, link = link,
       terms = terms, points = points, program = program, expect = expect)
}

herd <- list(term("herd")); patient <- list(term("patient")); child <- list(term("id"))
women <- "age + I(age^2) + urban + livch"
children <- "kid2p + mom25p + ord + ethn + momEd + husEd + momWork + rural + pcInd81"
cases <- list(
  case("cbpp", "incidence", "period", herd, "lme4", trials = "size"),
  case("cbpp", "incidence", "period", herd, "lme4", 9, trials = "size"),
  case("cbpp", "incidence", "period", herd, "glmmTMB", link = "probit", trials = "size"),
  case("cbpp", "incidence", "period", herd, "glmmTMB", link = "cloglog", trials = "size", offset = "size"),
  case("cbpp", "incidence", "period", herd, "lme4", 25, link = "cloglog", trials = "size"),
  case("contraception", "use", women, list(term("district")), "glmmTMB"),
  case("contraception", "use", women, list(term("district", "urban")), "glmmTMB"),
  case("contraception", "use", women, list(term("district", "urban", FALSE)), "glmmTMB"),
  case("toenail", "outcome", "terbinafine * time", patient, "glmmTMB"),
  case("toenail", "outcome", "terbinafine * time", patient, "lme4", 25),
  case("toenail", "outcome", "terbinafine * time", patient, "lme4", 100),
  case("ohio", "resp", "age + smoke", child, "glmmTMB"),
  case("ohio", "resp", "age + smoke", child, "lme4", 50),
  case("ohio", "resp", "age + smoke", child, "lme4", 50, link = "probit"),
  case("guimmun", "immun", children, list(term("mom"), term("comm")), "glmmTMB"),
  case("verbagg", "r2", "Anger + Gender + btype + situ", list(term("id"), term("item")), "glmmTMB"),
  case("wine", "rating", "temp + contact", list(term("judge")), "clmm"),
  case("wine", "rating", "temp + contact", list(term("judge")), "clmm", 10)
)
packages <- c("lme4", "glmmTMB", "ordinal")
versions <- c(R = as.character(getRversion()), sapply(packages, function(p) as.character(packageVersion(p))))
write_json(list(versions = as.list(versions), cases = cases), "references.json", auto_unbox = TRUE, digits = 12,
           pretty = TRUE, null = "null")
