"""The working behind a posterior, in symbols. Only `shrinkage` is free of SymPy."""
