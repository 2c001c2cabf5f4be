# Writes data/*.csv and cases.json. Run it from this directory: Rscript make_cases.R
suppressMessages({library(survey); library(sandwich); library(jsonlite)})
data(nhanes); data(api); data(PetersenCL)

stored <- function(frame, name) {
  path <- file.path("data", paste0(name, ".csv"))
  write.csv(frame, path, row.names = FALSE, na = "", quote = FALSE)
  read.csv(path, na.strings = "", stringsAsFactors = TRUE)
}
nhanes <- stored(with(nhanes, data.frame(
  chol = HI_CHOL, race = paste0("r", race), age = c(0, 20, 40, 60)[agecat], sex = c("m", "f")[RIAGENDR],
  stratum = SDMVSTRA, psu = SDMVPSU, w = round(WTMEC2YR, 2))), "nhanes")
schools <- function(frame) with(frame, data.frame(
  met = as.integer(sch.wide == "Yes"), band = findInterval(api00, c(600, 720)), ell, meals, mobility, stype,
  district = dnum, w = pw, fpc))
apistrat <- stored(transform(schools(apistrat), fraction = ave(fpc, stype, FUN = length) / fpc), "apistrat")
apiclus <- stored(schools(apiclus1), "apiclus")
# The first 80 firms, with rows left out so that the panel is unbalanced.
panel <- subset(PetersenCL, firm <= 80 & (firm * year + firm %/% 3) %% 7 != 0)
panel <- stored(with(panel, data.frame(y = as.integer(y > 0), x, firm, year, shift = (firm + 3 * year) %% 12)), "panel")

exact <- glm.control(epsilon = 1e-14, maxit = 100)
cases <- list()
record <- function(name, data, model, formula, options, fit, covariance, df, source, tested = NULL) {
  test <- if (!is.null(tested)) regTermTest(fit, tested, df = df)
  cases[[length(cases) + 1]] <<- list(
    name = name, data = paste0(data, ".csv"), model = model, formula = formula, options = options, source = source,
    expect = list(params = unname(coef(fit)), covariance = unname(unclass(covariance)[, ]), df_resid = df,
                  test = if (!is.null(test)) list(term = tested, statistic = c(test$Ftest), p = c(test$p))))
}
binary <- function(name, data, formula, options, design, tested = NULL, link = "logit", df = degf(design)) {
  fit <- svyglm(as.formula(formula), design, family = quasibinomial(link), control = exact)
  # glm's working weights lag its last step, so a second fit starts from the first's estimate.
  fit <- do.call(svyglm, list(as.formula(formula), design, family = quasibinomial(link), control = exact, start = coef(fit)))
  record(name, data, "logit", formula, options, fit, vcov(fit), df, "survey::svyglm", tested)
}
ordered <- function(name, data, right, options, design) {
  # svyolr differentiates its gradient numerically, by default with steps too long for six digits.
  control <- list(reltol = 1e-16, maxit = 5000, ndeps = rep(1e-6, 4), parscale = c(0.01, 0.01, 1, 1))
  fit <- svyolr(as.formula(paste("factor(band) ~", right)), design, control = control)
  record(name, data, "ordinal", paste("band ~", right), options, fit, vcov(fit), degf(design), "survey::svyolr")
}

examined <- svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = nhanes)
options <- list(weights = "w", strata = "stratum", cluster = "psu")
binary("nhanes", "nhanes", "chol ~ race + age + sex", options, examined, "race")
binary("nhanes_probit", "nhanes", "chol ~ age + sex", c(options, link = "probit"), examined, link = "probit")
binary("nhanes_adult_women", "nhanes", "chol ~ race + age", c(options, subset = "age >= 20 and sex == 'f'"),
       subset(examined, age >= 20 & sex == "f"), "race")
# Some PSUs have nobody in this subpopulation. They count toward the degrees of freedom, as in the whole design.
binary("nhanes_small_group", "nhanes", "chol ~ age + sex", c(options, subset = "age >= 20 and race == 'r4'"),
       subset(examined, age >= 20 & race == "r4"), df = degf(examined))
binary("nhanes_weights_only", "nhanes", "chol ~ age + sex", list(weights = "w"),
       svydesign(~1, weights = ~w, data = nhanes))

stratified <- svydesign(~1, strata = ~stype, weights = ~w, fpc = ~fpc, data = apistrat)
options <- list(weights = "w", strata = "stype", fpc = "fpc")
binary("api_stratified", "apistrat", "met ~ ell + meals + mobility", options, stratified, "ell")
binary("api_fractions", "apistrat", "met ~ ell + meals", modifyList(options, list(fpc = "fraction")),
       svydesign(~1, strata = ~stype, weights = ~w, fpc = ~fraction, data = apistrat))
poorer <- subset(stratified, meals > 30)
binary("api_poorer_schools", "apistrat", "met ~ ell + mobility", c(options, subset = "meals > 30"), poorer,
       df = degf(stratified))
ordered("api_stratified_ordinal", "apistrat", "ell + meals", options, stratified)

clustered <- svydesign(~district, weights = ~w, fpc = ~fpc, data = apiclus)
options <- list(weights = "w", cluster = "district", fpc = "fpc")
binary("api_clustered", "apiclus", "met ~ ell + meals + stype", options, clustered, "stype")
ordered("api_clustered_ordinal", "apiclus", "ell + meals", options, clustered)

fit <- glm(y ~ x, binomial, panel, control = exact)
fit <- update(fit, start = coef(fit))
for (ways in list("firm", c("firm", "year"), c("firm", "year", "shift")))
  record(paste0("panel_", length(ways), "_way"), "panel", "logit", "y ~ x", list(cluster = I(ways)), fit,
         vcovCL(fit, cluster = panel[ways], type = "HC0"), min(sapply(panel[ways], function(x) length(unique(x)))) - 1,
         "sandwich::vcovCL")

writeLines(toJSON(cases, digits = NA, auto_unbox = TRUE, null = "null", pretty = TRUE), "cases.json")
