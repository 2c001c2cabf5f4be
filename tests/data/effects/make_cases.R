# Writes data/*.csv and cases.json. Run it from this directory: Rscript make_cases.R
suppressMessages({library(marginaleffects); library(survey); library(sandwich); library(mice)
                  library(ordinal); library(jsonlite)})

read <- function(path) read.csv(file.path("..", path), na.strings = "", stringsAsFactors = TRUE)
stored <- function(frame, name) {
  path <- paste0("effects/data/", name, ".csv")
  write.csv(frame, file.path("..", path), row.names = FALSE, na = "", quote = FALSE)
  read(path)
}
exact <- glm.control(epsilon = 1e-14, maxit = 100)
# glm's working weights lag its last step, so a second fit starts from the first's estimate.
logistic <- function(formula, data, link = "logit") {
  first <- glm(as.formula(formula), binomial(link), data, control = exact)
  do.call(glm, list(as.formula(formula), binomial(link), data, control = exact, start = coef(first)))
}
figures <- function(table) list(estimate = I(table$estimate), se = I(table$std.error),
                                lower = I(table$conf.low), upper = I(table$conf.high), p = I(table$p.value))

# Standardised risks. marginaleffects differentiates numerically, and is asked to take centred steps.
options(marginaleffects_safe = FALSE)
risks <- function(name, path, formula, options, fit, data, variable, values, by = NULL, at = NULL, ...) {
  for (fixed in names(at)) data[[fixed]] <- at[[fixed]]
  shared <- list(fit, newdata = data, type = "response", numderiv = list("fdcenter", eps = 1e-6), ...)
  arranged <- function(table) if (is.null(by)) table else table[order(table[[by]]), ]
  compared <- function(kind) arranged(do.call(rbind, lapply(values[-1], function(value) as.data.frame(do.call(
    avg_comparisons, c(shared, list(variables = setNames(list(c(values[1], value)), variable), comparison = kind,
                                    by = if (is.null(by)) TRUE else by)))))))
  risk <- do.call(rbind, lapply(values, function(value) {
    shared$newdata[[variable]][] <- value
    as.data.frame(do.call(avg_predictions, c(shared, list(by = if (is.null(by)) TRUE else by))))
  }))
  list(name = name, data = path, formula = formula, options = options, variable = variable, by = by, at = at,
       values = values, risk = figures(arranged(risk)),
       difference = figures(compared("differenceavg")), log_ratio = figures(compared("lnratioavg")))
}
none <- setNames(list(), character())
births <- read(path <- "reference/data/birthwt.csv")
formula <- "low ~ smoke * race + age + I(age^2) + lwt"
fit <- logistic(formula, births)
cases <- list(
  risks("plain", path, formula, none, fit, births, "smoke", 0:1),
  risks("category", path, formula, none, fit, births, "race", levels(births$race)),
  risks("number", path, formula, none, fit, births, "age", c(20, 25, 35)),
  risks("by_and_at", path, formula, none, fit, births, "smoke", 0:1, by = "race", at = list(lwt = 110)),
  risks("by_outside", path, formula, none, fit, births, "smoke", 0:1, by = "ui"),
  risks("probit", path, formula, list(link = "probit"), logistic(formula, births, "probit"), births, "smoke", 0:1))
slopes <- as.data.frame(avg_slopes(fit, newdata = transform(births, lwt = 110), variables = "age", by = "race",
                                   eps = 1e-3, numderiv = list("fdcenter", eps = 1e-6)))
margins <- c(list(formula = formula), figures(slopes[order(slopes$race), ]))

panel <- read(path <- "survey/data/panel.csv")
fit <- logistic("y ~ x + year", panel)
cases <- c(cases, list(risks("clustered", path, "y ~ x + year", list(cluster = "firm"), fit, panel, "x", c(0, 1),
                             vcov = vcovCL(fit, cluster = panel$firm, type = "HC0"), df = length(unique(panel$firm)) - 1)))

nhanes <- read(path <- "survey/data/nhanes.csv")
design <- svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = nhanes)
surveyed <- function(formula) {
  first <- svyglm(as.formula(formula), design, family = quasibinomial, control = exact)
  do.call(svyglm, list(as.formula(formula), design, family = quasibinomial, control = exact, start = coef(first)))
}
formula <- "chol ~ race + age + sex"
sampled <- list(weights = "w", strata = "stratum", cluster = "psu")
examined <- subset(nhanes, !is.na(chol))
cases <- c(cases, lapply(list(NULL, "race"), function(by) risks(
  paste(c("survey", by), collapse = "_by_"), path, formula, sampled, surveyed(formula), examined, "sex", c("f", "m"),
  by = by, wts = "w", df = degf(design))))

# Subgroups: the treatment's coefficient within each level, and the tests of the interaction.
within <- function(fit, pattern) {
  own <- grep(pattern, names(coef(fit)))
  list(coef = unname(coef(fit)[own]), se = unname(sqrt(diag(vcov(fit)))[own]))
}
crossed <- logistic("low ~ smoke * race + age + lwt", births)
subgroups <- list(
  plain = c(within(logistic("low ~ race + race:smoke + age + lwt", births), ":smoke"), list(
    wald = c(regTermTest(crossed, ~smoke:race, df = Inf)$p),
    lr = anova(logistic("low ~ smoke + race + age + lwt", births), crossed, test = "LRT")$`Pr(>Chi)`[2])),
  survey = c(within(surveyed("chol ~ race + race:sex + age"), ":sex"), list(
    wald = c(regTermTest(surveyed("chol ~ sex * race + age"), ~sex:race, df = degf(design))$p))))

# Rubin's rules, over five imputations of values that are removed at random.
set.seed(1)
holed <- births[c("low", "age", "lwt", "race", "smoke")]
for (name in c("lwt", "race", "smoke")) holed[sample(nrow(holed), 45), name] <- NA
long <- stored(complete(mice(holed, m = 5, method = "pmm", printFlag = FALSE), "long")[c(".imp", names(holed))], "imputed")
imputations <- split(long, long$.imp)
fits <- function(formula) as.mira(lapply(imputations, logistic, formula = formula))
formula <- "low ~ age + lwt + race + smoke"
table <- summary(pool(fits(formula)), conf.int = TRUE)
joint <- D1(fits(formula), fits("low ~ age + lwt + smoke"))$result
differences <- do.call(rbind, lapply(fits(formula)$analyses, function(fit) as.data.frame(
  avg_comparisons(fit, variables = "smoke", numderiv = list("fdcenter", eps = 1e-6)))))
scalar <- pool.scalar(differences$estimate, differences$std.error^2, n = nrow(births), k = nrow(table))
pooled <- c(list(formula = formula, df = table$df, race = list(statistic = joint[1], p = joint[4]),
                 difference = list(estimate = scalar$qbar, se = sqrt(scalar$t), df = scalar$df)), figures(table))

# Proportional odds, in the World Values Surveys and, with six classes, in tastings of soup.
proportional <- function(name, data, formula) {
  data <- stored(data, name)
  data$y <- factor(data$y, ordered = TRUE)
  fit <- eval(bquote(clm(.(as.formula(formula)), data = .(data))))
  terms <- nominal_test(fit)[-1, ]
  free <- clm(y ~ 1, nominal = as.formula(formula)[-2], data = data)
  list(data = paste0("effects/data/", name, ".csv"), formula = formula, terms = rownames(terms),
       statistic = c(2 * (free$logLik - fit$logLik), terms$LRT), df = c(free$edf - fit$edf, terms$Df))
}
odds <- list(
  proportional("values", with(carData::WVS, data.frame(y = as.integer(poverty), religion, degree, country, age, gender)),
               "y ~ religion + degree + country + age + gender"),
  proportional("soup", with(ordinal::soup, data.frame(y = as.integer(SURENESS), product = PROD, day = paste0("d", DAY))),
               "y ~ product + day"))

packages <- c("marginaleffects", "survey", "sandwich", "mice", "ordinal")
versions <- c(R = format(getRversion()), sapply(packages, function(name) format(packageVersion(name))))
writeLines(toJSON(list(versions = as.list(versions), risks = cases, margins = margins, subgroups = subgroups,
                       pooled = pooled, proportional_odds = odds),
                  digits = NA, auto_unbox = TRUE, null = "null", pretty = TRUE), "cases.json")
