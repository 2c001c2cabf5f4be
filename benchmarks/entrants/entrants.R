# Usage: Rscript entrants.R ENTRANT DATA.csv. Runs the entrant and prints its figures once for each line of input.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[2], stringsAsFactors = TRUE)
formula <- reformulate(setdiff(names(data), "y"), "y")

# Each entrant does its untimed set-up and returns the function to time.
entrants <- list(
  confint = function() {
    fit <- glm(formula, binomial, data)
    function() t(suppressMessages(confint(fit)))
  },
  validate = function() {
    fit <- rms::lrm(formula, data, x = TRUE, y = TRUE)
    function() (rms::validate(fit, B = 200)["Dxy", "index.corrected"] + 1) / 2
  }
)

set.seed(0)
run <- entrants[[arguments[1]]]()
requests <- file("stdin", "r")
cat("ready\n")
while (length(readLines(requests, 1))) cat(sprintf("%.17g", run()), "\n")
