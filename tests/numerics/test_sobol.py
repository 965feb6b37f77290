import numpy as np

from propto.numerics.sobol import ShiftedSobol, sobol_points


def is_a_net(points):
    """Whether each of 256 boxes of every dyadic shape holds one point."""
    boxes = [np.floor(points[:, 0] * 2**k) * 256 + np.floor(points[:, 1] * 2 ** (8 - k)) for k in range(9)]
    return all(len(np.unique(each)) == 256 for each in boxes)


def test_the_points_are_stratified():
    assert is_a_net(sobol_points(2, 8, 0))


def test_each_shifted_copy_is_stratified_and_its_average_is_unbiased():
    sequence = ShiftedSobol(2, 200, np.random.default_rng(1))
    copies = np.concatenate([sequence.more(128), sequence.more(128)]).reshape(256, 200, 2).transpose(1, 0, 2)
    assert all(map(is_a_net, copies))
    means = np.exp(copies.sum(axis=2)).mean(axis=1)
    assert abs(means.mean() - (np.e - 1) ** 2) < 4 * means.std() / np.sqrt(200)
