"""The models that the explorer offers."""

from propto.explorer.lesson import Setup

OWN, EARLIER = "Your own model", "Your earlier model"
_SHOPS = "shop,visits,sales\nNorth,12,0\nSouth,140,19\nEast,35,9\nWest,410,41\nOnline,8,3"
EXAMPLES = {
    "A coin": Setup("theta ~ Beta(alpha, alpha)\nx ~ Bernoulli(theta)", {"alpha": 3}, {"theta": 0.7}),
    "A normal mean": Setup("theta ~ Normal(0, 1)\nx ~ Normal(theta, sigma)", {"sigma": 2}, {"theta": 1.5}),
    "A rate of events": Setup("rate ~ Gamma(2, 1)\nx ~ Poisson(rate)", truth={"rate": 4}),
    "Waiting times": Setup("rate ~ Gamma(3, 3)\nx ~ Exponential(rate)", truth={"rate": 2}),
    "The end of a range": Setup("theta ~ Pareto(1, 1)\nx ~ Uniform(0, theta)", truth={"theta": 3}),
    "No closed form": Setup("theta ~ Normal(0, 3)\nx ~ Cauchy(theta, 1)", truth={"theta": 2}),
    "Is there an effect?": Setup(
        "mu ~ Mixture([w, 1 - w], [Point(0), Normal(0, 1)])\nx ~ Normal(mu, 1)", {"w": 0.5}, {"mu": 0.4}
    ),
    "An unknown count": Setup("N ~ DiscreteUniform(1, 40)\nx ~ Binomial(N, p)", {"p": 0.3}, {"N": 18}),
    "A mean and a variance": Setup(
        "mu ~ Normal(0, var=10 * v)\nv ~ InverseGamma(3, 3)\nx ~ Normal(mu, var=v)", truth={"mu": 2, "v": 1.5}
    ),
    "Five shops": Setup("p[shop] ~ Beta(3, 20)\nsales ~ Binomial(visits, p[shop])", pasted=_SHOPS),
    OWN: Setup("# A prior, then a likelihood\np ~ Beta(1, 1)\nk ~ Binomial(n, p)"),
}
