"""propto's side of each job: given a model, a function from the raw data to the answer."""

import numpy as np

import propto as pp


def summary(marginal):
    return np.array([marginal.mean(), marginal.std(), *marginal.interval(0.95)]).reshape(4, -1)


def summaries(text, *names):
    model = pp.Model(text)

    def solve(data):
        post = model.fit(data)
        return np.concatenate([summary(post[name]) for name in names], axis=1)

    return solve


def comparison(text, name):
    model = pp.Model(text)

    def solve(data):
        table = model.fit(data)[name].compare()
        return np.array([table["prob_best"].to_numpy(), table["expected_loss"].to_numpy()])

    return solve


def _after_imports(fit, names):
    """Nothing of the model is worked out beforehand. A small one has been fitted, so that imports are not timed."""

    def solve(data):
        post = fit(data)
        return np.concatenate([summary(post[name]) for name in names], axis=1)

    def warm(_):
        rng = np.random.default_rng(0)
        rows = {"j": np.arange(60) % 6, "k": np.arange(60) // 12, "z": rng.poisson(3, 60)}
        summary(pp.regress("z ~ (1 | j) + (1 | k)", rows, family="poisson")["r_j_Intercept"])

    solve.warm = warm
    return solve


def unseen(text, *names):
    return _after_imports(lambda data: pp.fit(text, data), names)


def regression(formula, *names):
    return _after_imports(lambda data: pp.regress(formula, data), names)
