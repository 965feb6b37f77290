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
