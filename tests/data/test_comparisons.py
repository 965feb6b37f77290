"""A label that matches no row is refused if it is nearly one that does."""

import pickle

import pytest

import propto as pp

ONLY = "p ~ Beta(1, 1); y ~ Bernoulli(p) if arm == '{}'"
EFFECT = "a ~ Normal(0, 1); t ~ Normal(0, 1); y ~ Normal(a + t * (arm != '{}'), 1)"


@pytest.mark.parametrize(("model", "label"), [(ONLY, "gate40"), (EFFECT, "gaet_40")])
def test_a_slip_is_refused_with_the_label_that_was_meant(table, model, label):
    with pytest.raises(pp.ProptoError, match="'gate_40'"):
        pp.fit(model.format(label), table({"arm": ["gate_30", "gate_40"], "y": [0, 1]}))


def test_a_label_may_be_absent_from_any_batch(table):
    without, having = table({"arm": ["gate_30", "gate_4"], "y": [0, 0]}), table({"arm": ["gate_40"], "y": [1]})
    for first, second in (without, having), (having, without):
        assert pp.fit(ONLY.format("gate_40"), first).update(second)["p"].mean() == pytest.approx(2 / 3)


def test_a_label_that_was_seen_is_no_typo_but_may_have_been_respelt():
    post = pp.fit(ONLY.format("Iceland"), arm=["Iceland", "Ireland"], y=[1, 1]).update(arm=["Peru"], y=[0])
    post = pickle.loads(pickle.dumps(post))
    assert post.update(arm=["Ireland"], y=[1])["p"].mean() == pytest.approx(2 / 3)
    with pytest.raises(pp.ProptoError):
        post.update(arm=["Iceland "], y=[1])


def test_a_slip_is_found_in_the_first_batch_that_shows_it():
    post = pickle.loads(pickle.dumps(pp.fit(EFFECT.format("treatmnet"), arm=["control"], y=[1])))
    with pytest.raises(pp.ProptoError, match="'treatment'"):
        post.update(arm=["treatment"], y=[1])


def test_two_like_labels_that_the_model_names_are_two():
    model = ONLY.format("Iceland") + " or arm == 'Ireland'"
    assert pp.fit(model, arm=["Ireland"], y=[1])["p"].mean() == pytest.approx(2 / 3)
