"""lme4's point estimates, from an R process that has loaded the package and the data before the clock starts."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

SCRIPT = """
suppressMessages(library(lme4))
given <- commandArgs(TRUE)
rows <- read.csv(given[2])
invisible(lmer(Reaction ~ Days + (1 | Subject), sleepstudy))
cat("ready\n")
invisible(readLines("stdin", 1))
fit <- lmer(as.formula(given[1]), rows, control = lmerControl(calc.derivs = FALSE))
cat(format(c(fixef(fit), as.data.frame(VarCorr(fit))$sdcor), digits = 10), "\n")
"""


class Lmer:
    """Its answer has the coefficients, the groupings' sds with the largest grouping first, and the residual sd."""

    def __init__(self, formula):
        self.formula = formula

    def warm(self, data):
        with tempfile.TemporaryDirectory() as folder:
            script, rows = Path(folder, "fit.R"), Path(folder, "rows.csv")
            script.write_text(SCRIPT)
            pl.DataFrame(data).write_csv(rows)
            command = ["Rscript", script, self.formula, rows]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            self.process.stdout.readline()

    def __call__(self, data):
        estimates = np.array(self.process.communicate("go\n")[0].split(), float)
        return np.vstack([estimates, np.full((3, len(estimates)), np.nan)])
