"""Jobs 15 to 24: multilevel models of public data, each timed once in a process that has not seen it.

The data are not kept here. A folder holds them in `data`, and in `regression_cases` each case's model, its table and
its reference values. A reference's tolerance is the job's own, plus three standard errors of that reference.
"""

import json
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

FOLDER_VARIABLE = "PROPTO_BENCHMARK_CASES"
RATINGS = "rating ~ service + (1 | student) + (1 | lecturer) + (1 | department)"
_ROWS = {("mean", None): 0, ("std", None): 1, ("ppf", 0.025): 2, ("ppf", 0.975): 3}


def case_named(name):
    files = Path(os.environ[FOLDER_VARIABLE], "regression_cases").glob("*.json")
    return next(case for file in files for case in json.loads(file.read_text()) if case["id"] == name)


class CaseJob(NamedTuple):
    title: str
    names: str  # of every parameter, with semicolons between
    peers: dict[str, tuple]
    target: float
    tolerance: float = 0.05
    most_memory: float = np.inf

    size, whole_process, unseen = 0, False, True

    @property
    def ours(self):
        return "ours.unseen", case_named(self.title)["model"], *self.names.split("; ")

    @property
    def table(self):
        return case_named(self.title)["table"]

    def data(self, size, seed):
        import polars as pl

        path = Path(os.environ[FOLDER_VARIABLE], self.table)
        frame = pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path, infer_schema_length=None)
        return {each.name: each.to_numpy() if each.dtype.is_numeric() else np.array(each.to_list()) for each in frame}

    def reference_for(self, data):
        """Values and tolerances, each shaped like an answer, and NaN where the case has none."""
        keys, columns = data | {"row": 1 + np.arange(len(next(iter(data.values()))))}, []
        for name in self.names.split("; "):
            stem, _, key = name.removesuffix("]").partition("[")
            columns += [f"{stem}[{label!r}]" for label in np.unique(keys[key]).tolist()] if key in keys else [name]
        found = np.full((8, len(columns)), np.nan)
        for check in case_named(self.title)["checks"]:
            if check.get("of") in columns and (row := _ROWS.get((check["stat"], check.get("at")))) is not None:
                found[[row, row + 4], columns.index(check["of"])] = check["value"], check["tol"]
        return found

    def errors(self, answer, reference):
        """The worst error in the means and in the rest, and then the largest share of a tolerance that is used."""
        gaps, known = np.abs(answer[:, : reference.shape[1]] - reference[:4]), ~np.isnan(reference[:4])
        errors = np.where(known, gaps / reference[1], 0)
        return errors[0].max(), errors[1:].max(), (gaps / reference[4:])[known].max()

    def accepts(self, errors):
        return errors[2] <= 1


class RatingsJob(CaseJob):
    table = "data/lecture_ratings.parquet"

    @property
    def ours(self):
        return "ours.regression", RATINGS, *self.names.split("; ")

    def reference_for(self, data):
        from references import ratings

        values = ratings(**data)
        return np.vstack([values, np.outer([1, 2, 6, 6], self.tolerance * values[1])])


def _job(title, names, model, *limits):
    stems = dict.fromkeys(name.partition("[")[0] for name in names.split("; "))
    return CaseJob(title, names, {"nutpie": ("peers_multilevel.sampler", model, *stems)}, *limits)


def _vector(name, size):
    return "; ".join(f"{name}[{i}]" for i in range(size))


# fmt: off
CASE_JOBS = {
    15: _job("correlated-slopes", "a0; b0; sa; sb; rho; sigma; a[subject]; b[subject]", "sleep", 20, 0.005),
    16: _job("local-level", "start; drift; sigma; level[year]", "river", 30, 0.005),
    17: _job("herds", "a; b2; b3; b4; tau; u[herd]", "herds", 15),
    18: _job("wide-effects-on-few-flags", f"{_vector('b', 4)}; tau; u[patient]", "toenails", 10),
    19: _job("people-by-items", f"{_vector('b', 6)}; sp; si; u[person]; v[item]", "aggression", 15),
    20: _job("three-nested-levels", f"{_vector('b', 4)}; sr; sb; sl; u[brood]; v[location]; e[row]", "ticks", 5),
    21: _job("correlated-slopes-on-flags", f"a0; b0; {_vector('c', 3)}; sa; sb; R[0, 1]; a[district]; b[district]",
             "contraception", 6),
    22: _job("three-answers-each", "a; b; sp; sq; u[pupil]; v[question]", "short_tests", 8),
    23: _job("drifting-rate", "a; drift; level[year]", "disasters", 15),
    24: RatingsJob("73,421 ratings in three crossed groupings",
                   "b_Intercept; b_service; sd_student_Intercept; sd_lecturer_Intercept; sd_department_Intercept; "
                   "sigma; r_student_Intercept; r_lecturer_Intercept; r_department_Intercept",
                   {"lme4": ("peers_lme4.Lmer", RATINGS)}, 2, 0.02, 1e9),
}
# fmt: on
