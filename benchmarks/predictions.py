"""How long an answer for each row takes, once the model is fitted. Run it with no arguments."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit

import propto as pp

LINEAR = "b ~ Normal(0, 2, size=10); sigma ~ Exponential(1); mu = X @ b; y ~ Normal(mu, sigma)"
LOGISTIC = "b ~ Normal(0, 2, size=10); mu = expit(X @ b); y ~ Bernoulli(mu)"
CURVE = "a ~ Normal(0, 30); b ~ Normal(0, 1); mu = expit(a + b * x); y ~ Binomial(6, mu)"


def jobs() -> Iterator[tuple[str, float, str, dict[str, Any], str, dict[str, Any]]]:
    """Each has a name, a target in seconds, a model and its data, and what to predict for which rows."""
    rng = np.random.default_rng(0)
    x = np.linspace(53, 81, 23)
    data = {"x": x, "y": rng.binomial(6, expit(5 - 0.115 * x))}
    yield "band at 200 points", 0.2, CURVE, data, "mu", {"x": np.linspace(31, 81, 200)}
    design, new = (np.column_stack([np.ones(rows), rng.normal(size=(rows, 9))]) for rows in (1000, 100_000))
    eta = design @ np.linspace(-0.5, 0.5, 10)
    outcomes = {"linear": (LINEAR, rng.normal(eta)), "logistic": (LOGISTIC, rng.random(len(eta)) < expit(eta))}
    for name, (model, y) in outcomes.items():
        for of in ("mu", "y"):
            yield f"{name}, 100,000 rows of {of}", 3, model, {"X": design, "y": y}, of, {"X": new}


def main() -> None:
    pp.fit("b ~ Normal(0, 1); y ~ Normal(b * x, 1)", x=1, y=1).predict("y", x=[1, 2])  # for the imports
    for name, target, model, data, of, rows in jobs():
        post = pp.fit(model, data)
        start = time.perf_counter()
        post.predict(of, rows)
        print(f"{name:32}{time.perf_counter() - start:6.2f} s   target {target} s")


if __name__ == "__main__":
    main()
