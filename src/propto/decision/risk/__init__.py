"""The frequentist risk and the Bayes risk of estimators."""
