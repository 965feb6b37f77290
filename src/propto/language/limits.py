"""The largest model that is read. Each limit lies well above real use, and keeps the work on any text small."""

CHARACTERS = 200_000
STATEMENTS = 2_000
DEPTH = 50  # operations inside one another, with quantities written out
LAYERS = 6  # distributions inside one another; the work multiplies with each truncated mixture
TERMS = 100_000  # names, numbers and operations in a model, with quantities written out
SIZE = 2_000  # the components of one vector
BROKEN_SIMPLEX = 100  # the categories of a Dirichlet that is written in scalar parameters
WRITTEN_MATRIX = 8  # the rows of a matrix that is factorised by algebra
PARAMETERS = 10_000  # with vectors counted by component, and a grouped parameter once
DIGITS = 400  # the characters of one number, which must also fit in a float
