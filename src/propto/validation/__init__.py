"""A fit against its own rows: leave-one-out cross-validation, residuals and replicates."""
