"""What each shortcut buys: the CPU time of a job that takes it, with it and without. Run it on a quiet machine.

python benchmarks/routes.py                  # all of them, in about a minute
python benchmarks/routes.py "thinned rows"   # some of them
"""

import sys
import time

import numpy as np
import samples

import propto as pp
from propto.routing import switched

ROBUST = "m ~ Normal(0, 10); s ~ HalfNormal(5); x ~ StudentT(4, m, s)"
COUNTS = "k ~ Binomial(n, logit=u[g])"
POOLED = f"m ~ Normal(0, 2); s ~ HalfNormal(1); u[g] ~ Normal(m, s); {COUNTS}"
REVENUE = "a ~ Beta(20, 80); b ~ Beta(25, 75); c ~ Gamma(30, 2); d ~ Gamma(35, 2)"
LOGISTIC = "b ~ Normal(0, 2.5, size=10); y ~ Bernoulli(logit=X @ b)"
LEAVES = "m ~ Normal(0, 3); a ~ Logistic(m, 1); b ~ Logistic(m, 1); c ~ Logistic(m, 1); x ~ Poisson(exp(a))"


def summaries(*names):
    return lambda post: [(post[name].mean(), post[name].std(), post[name].interval()) for name in names]


def jobs():
    """For each shortcut: a model, its data, and what is asked of the posterior."""
    rng = np.random.default_rng(0)

    def trials(groups, fewest):
        n = rng.integers(fewest, 2 * fewest, groups)
        return {"g": np.arange(groups), "n": n, "k": rng.binomial(n, 1 / (1 + np.exp(rng.normal(1, 0.7, groups))))}

    g, X = np.repeat(np.arange(2000), 3), rng.normal(size=(1000, 4))
    line, outcomes = {"X": X, "y": X[:, 0] + rng.normal(size=1000)}, samples.outcomes(rng, 5000)
    many, coefficients = {"x": rng.normal(size=50_000)}, summaries("b[0]", "b[1]", "b[2]", "b[3]")
    return {
        "control variates": (LOGISTIC, outcomes, coefficients),
        "identical groups": (POOLED, trials(2000, 5), summaries("m")),
        "Gaussian block": ("b ~ Normal(0, 3, size=4); y ~ Normal(X @ b, 1)", line, coefficients),
        "leaves one by one": (f"{LEAVES}; y ~ Poisson(exp(b)); z ~ Poisson(exp(c))",
                              {"x": [1, 2], "y": [3, 4], "z": [0, 2]}, summaries("m", "a")),
        "log-concave bracketing": (f"u[g] ~ Normal(-1, 1); {COUNTS}", trials(2000, 200), summaries("u")),
        "inner trapezoid rule": (POOLED, trials(30, 10), summaries("m")),
        "spectral convergence": (ROBUST, {"x": rng.normal(size=200)}, summaries("m", "s")),
        "thinned rows": (ROBUST, many, summaries("m")),
        "polynomial surrogate": (ROBUST, many, summaries("m", "s")),
        "interpolated grid": (POOLED.replace("Normal(m, s)", "StudentT(4, m, s)"), trials(12, 10), summaries("m + s")),
        "linear formula": ("b ~ Normal(0, 3, size=4); y ~ Normal(X @ b, 1)", line, coefficients),
        "Student's t": ("v ~ InverseGamma(2, 2); b ~ Normal(0, var=10 * v, size=4); y ~ Normal(X @ b, var=v)",
                        line, coefficients),
        "Cornish-Fisher": (LOGISTIC, outcomes, coefficients),
        "shared panels": (POOLED, trials(10_000, 200), summaries("u")),
        "formulas for a few groups": ("p[g] ~ Beta(2, 8); k ~ Binomial(n, p[g])", samples.conversions(rng, 10**5),
                                      summaries("p[1] - p[0]")),
        "merged independent parts": (REVENUE, {}, summaries("b * d - a * c")),
        "moments of independent parts": (REVENUE, {}, summaries("b * d - a * c")),
        "node compression": ("m ~ Normal(0, 10); s ~ HalfNormal(5); u[g] ~ Normal(m, s); x ~ Normal(u[g], 1)",
                             {"g": g, "x": rng.normal(rng.normal(size=2000)[g])}, summaries("u")),
        "tabulated density": (REVENUE, {}, lambda post: post["b / a"].hdi()),
        "listed discrete values": ("N ~ Poisson(40); M ~ Poisson(30); x ~ Binomial(N, 0.2)", {"x": [7, 9]},
                                   summaries("N * M")),
    }  # fmt: skip


def seconds(text, data, ask, *off):
    """The least CPU time of a few runs, and the routes and shortcuts that they took."""
    times = []
    with switched(*off) as taken:
        model = pp.Model(text)
        while len(times) < 2 or (sum(times) < 0.5 and len(times) < 20):
            start = time.process_time()
            ask(model.fit(**data))
            times.append(time.process_time() - start)
    return min(times), taken


def main(names):
    print("| shortcut | with it, ms | without, ms | ratio |\n| --- | --- | --- | --- |")
    for name, job in jobs().items():
        if name in names or not names:
            (quick, taken), (slow, _) = seconds(*job), seconds(*job, name)
            ratio = f"{slow / quick:.1f}" if name in taken else "not taken"
            print(f"| {name} | {1000 * quick:.1f} | {1000 * slow:.1f} | {ratio} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
