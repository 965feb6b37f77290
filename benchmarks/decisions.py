"""The time that risk, consistency and power take, each on a model that has not been seen before.

Run from the checkout: python benchmarks/decisions.py
"""

import time
from collections.abc import Callable

import propto as pp

TRIAL = "p ~ Beta(1, 1); k ~ Binomial(n, p)"
TWO_ARMS = "a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Binomial(n, a); y ~ Binomial(n, b)"
RISKS = {
    "Beta-Bernoulli": "t ~ Beta(2, 3); x ~ Bernoulli(t)",
    "Gamma-Poisson": "t ~ Gamma(3, 2); x ~ Poisson(t)",
    "Normal": "t ~ Normal(1, 2); x ~ Normal(t, 1)",
}
RIVALS = ["bayes", "median", "map", "mle", "mean(x)", "(sum(x) + 1) / (rows + 2)"]
CONSISTENCY = {
    "coin": ("t ~ Beta(2, 2); x ~ Bernoulli(t)", "bayes"),
    "shifted uniform": ("t ~ Poisson(1); x ~ Uniform(t, t + 1)", "bayes"),
    "shifted uniform, floor(max(x))": ("t ~ Poisson(1); x ~ Uniform(t, t + 1)", "floor(max(x))"),
    "normal": ("t ~ Normal(0, 3); x ~ Normal(t, 1)", "bayes"),
    "uniform, flat prior": ("t ~ Uniform(0, 1); x ~ Uniform(0, t)", "bayes"),
    "uniform, heavy prior": ("t ~ Density(1 / t^2, lower=1); x ~ Uniform(0, t)", "bayes"),
    "normal, two-point prior": ("t ~ Bernoulli(0.3); x ~ Normal(t, 1)", "bayes"),
    "exponential": ("t ~ Gamma(2, 1); x ~ Exponential(t)", "bayes"),
    "normal, mean(x) + 0.01": ("t ~ Normal(0, 3); x ~ Normal(t, 1)", "mean(x) + 0.01"),
    "squared mean": ("t ~ Normal(0.5, 1); x ~ Normal(t^2, 1)", "bayes"),
}


def report(name: str, call: Callable[..., object], *arguments: object, **options: object) -> None:
    start = time.perf_counter()
    str(call(*arguments, **options))  # printing a consistency result simulates its table
    print(f"{name:<48}{time.perf_counter() - start:8.3f}")


def main() -> None:
    print("Seconds, with printing; the first of each kind includes its imports")
    for name, model in RISKS.items():
        report(f"risk: {name}", pp.risk, model, RIVALS, rows=10)
    for name, arguments in CONSISTENCY.items():
        report(f"consistency: {name}", pp.consistency, *arguments)
    report("power: one arm", pp.power, TRIAL, "p > 0.2", truth={"p": 0.2}, n=40)
    report("power: one arm, two looks", pp.power, TRIAL, "p > 0.2", truth={"p": 0.2}, looks={"n": [20, 40]})
    report("power: two arms of 500", pp.power, TWO_ARMS, "b > a", truth={"a": 0.3, "b": 0.36}, n=500)
    report("assurance: two arms of 500", pp.power, TWO_ARMS, "b > a", n=500)
    report("sample size: one arm", pp.sample_size, TRIAL, "p > 0.2", truth={"p": 0.4})
    report("sample size: two arms", pp.sample_size, TWO_ARMS, "b > a", truth={"a": 0.3, "b": 0.45})


if __name__ == "__main__":
    main()
