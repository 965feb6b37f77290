"""A slip in a label is told from another label."""

import pytest

from propto.misspelt_labels import meant


@pytest.mark.parametrize(
    ("label", "known"),
    [
        ("gate40", "gate_40"),
        ("Gate-40", "gate_40"),
        ("gaet_40", "gate_40"),
        ("Male", "male"),
        ("mael", "male"),
        ("male ", "male"),
        ("contol", "control"),
        ("controll", "control"),
        ("treatmant", "treatment"),
        ("NewYork", "new york"),
        ("Sao Paulo", "São Paulo"),
        ("store_01", "store_1"),
        ("b", "B"),
        (">50K.", ">50K"),
    ],
)
def test_a_slip_is_traced_to_its_label(label, known):
    assert meant([label], ["gate_30", known, "other"]) == {label: known}


@pytest.mark.parametrize(
    ("label", "known"),
    [
        ("store_11", "store_1"),
        ("gate_50", "gate_40"),
        ("variant_c", "variant_b"),
        ("variantC", "variantB"),
        ("female", "male"),
        ("untreated", "treated"),
        ("Iraq", "Iran"),
        ("Zambia", "Gambia"),
        ("Australia", "Austria"),
        ("A-", "A+"),
        ("A-", "A"),
        ("<50", ">50"),
        ("-1", "1"),
        ("1.5", "15"),
        ("1-1", "11"),
        ("stage VIII", "stage VII"),
        ("?", "."),
        ("male", "male"),
    ],
)
def test_another_label_is_no_slip(label, known):
    assert meant([label], [known]) == meant([known], [label]) == {}


def test_among_many_codes_only_the_spelling_counts():
    codes = [f"code{a}{b}" for a in "abcdefghijklmnopqrst" for b in "abcdefghijklmnopqrst"]
    assert meant(["codeaz", "CODEAB"], codes) == {"CODEAB": "codeab"}
    assert meant(["codeaz"], codes[:200]) == {"codeaz": "codeaa"}
