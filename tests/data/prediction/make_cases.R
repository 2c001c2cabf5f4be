# Writes cases.json. Run it from this directory: Rscript make_cases.R
suppressMessages({library(pROC); library(sandwich); library(splines); library(survey); library(jsonlite)})
exact <- glm.control(epsilon = 1e-14, maxit = 100)
fit <- function(formula, data) glm(formula, binomial, data, control = exact)
titanic <- read.csv("../reference/data/titanic.csv", na.strings = "")
birthwt <- read.csv("../reference/data/birthwt.csv")
bacteria <- read.csv("../reference/data/bacteria.csv")
nhanes <- read.csv("../survey/data/nhanes.csv", na.strings = "")

paired <- function(data, a, b, held_out) {
  rows <- get(data)
  train <- if (held_out) rows[c(TRUE, FALSE), ] else rows
  test <- if (held_out) rows[c(FALSE, TRUE), ] else rows
  scores <- sapply(c(a, b), function(formula) predict(fit(as.formula(formula), train), test))
  kept <- complete.cases(scores)
  y <- test[[all.vars(as.formula(a))[1]]][kept]
  curves <- lapply(1:2, function(j) roc(y, scores[kept, j], levels = 0:1, direction = "<"))
  found <- roc.test(curves[[1]], curves[[2]], method = "delong", paired = TRUE)
  list(data = data, a = a, b = b, held_out = held_out, expect = list(
    auc_a = found$estimate[[1]], auc_b = found$estimate[[2]], statistic = found$statistic[[1]], p = found$p.value,
    lower = found$conf.int[1], upper = found$conf.int[2], nobs = sum(kept)))
}

recalibrated <- function(y, eta, covariance) {
  line <- glm(y ~ eta, binomial, control = exact)
  shift <- glm(y ~ offset(eta), binomial, control = exact)
  list(estimates = unname(c(coef(line), coef(shift))),
       errors = unname(sqrt(c(diag(covariance(line)), diag(covariance(shift))))))
}
test <- na.omit(titanic[c(FALSE, TRUE), c("survived", "sex", "pclass", "age")])
eta <- predict(fit(survived ~ sex * pclass + age, titanic[c(TRUE, FALSE), ]), test)
by_child <- function(model) vcovCL(model, bacteria$id, type = "HC0")

# The same span of columns as ns(), with the straight line as a column of its own.
nonlinear <- function(model) {
  tested <- grep("curve", names(coef(model)))
  statistic <- c(coef(model)[tested] %*% solve(vcov(model)[tested, tested], coef(model)[tested]))
  list(statistic = statistic, df = length(tested), p = pchisq(statistic, length(tested), lower.tail = FALSE))
}
aged <- titanic[!is.na(titanic$age), ]
aged$curve <- ns(aged$age, 4)[, 1:3]

design <- svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = nhanes)
surveyed <- function(name) {
  model <- svyglm(reformulate(name, "chol"), design, family = quasibinomial, control = exact)
  unname(exp(cbind(coef(model), confint(model, ddf = degf(design))))[-1, , drop = FALSE])
}

write_json(list(
  versions = sapply(c("base", "pROC", "sandwich", "survey"), function(x) as.character(packageVersion(x)), simplify = FALSE),
  paired = list(
    paired("titanic", "survived ~ sex * pclass + age", "survived ~ sex + pclass", TRUE),
    paired("titanic", "survived ~ sex", "survived ~ pclass", TRUE),
    paired("titanic", "survived ~ pclass", "survived ~ sex + age", FALSE),
    paired("birthwt", "low ~ lwt + smoke", "low ~ age + race + ht", FALSE)),
  calibration = list(
    held_out = recalibrated(test$survived, eta, vcov),
    clustered = recalibrated(bacteria$y, predict(fit(y ~ trt + week, bacteria)), by_child)),
  nonlinearity = list(
    "survived ~ sex + ns(age, 4)" = nonlinear(fit(survived ~ sex + age + curve, aged)),
    "survived ~ sex * ns(age, 4)" = nonlinear(fit(survived ~ sex * (age + curve), aged))),
  crude_in_survey = sapply(c("race", "age", "sex"), surveyed, simplify = FALSE)
), "cases.json", auto_unbox = TRUE, digits = NA, pretty = TRUE)
