"""Whether an estimator finds the truth as the sample grows."""
