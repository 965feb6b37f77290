"""Whether the evidences of two fits are of the same data, so that their ratio means something."""

from __future__ import annotations

from typing import NamedTuple

from propto.errors import ProptoError
from propto.inference.joint import Joint


class _Seen(NamedTuple):
    """What two fits must share of one observed variable, which they may name differently."""

    rows: int
    censored: int
    fingerprint: int
    name: str


def _seen(joint: Joint) -> list[_Seen]:
    pairs = zip(joint.plan.structure.observations, joint.reduced.statistics, strict=True)
    found = [_Seen(int(s.rows.sum()), s.censored, joint.reduced.fingerprints[o.name], o.name) for o, s in pairs]
    return sorted(each for each in found if each.rows)


def _measure(joint: Joint, name: str) -> set[bool]:
    """Whether each piece of a variable's distribution has a density. Vectors, which have no pieces, give nothing."""
    distribution = joint.plan.structure.distributions.get(name)
    return {piece.kind == "continuous" for piece in distribution.pieces} if distribution else set()


def _trials(joint: Joint, name: str) -> dict[str, float]:
    """The constants that bound a count, as n does a binomial one. They are data, where others may be hypotheses."""
    distribution, scalars = joint.plan.structure.distributions.get(name), joint.reduced.scalars
    ends = [piece.upper for piece in distribution.pieces if piece.kind == "integer"] if distribution else []
    return {each: scalars[each] for end in ends for each in end.free if each in scalars}


def check_comparable(first: Joint, second: Joint) -> None:
    opening, ones, others = "A Bayes factor compares two models of the same data, but", _seen(first), _seen(second)
    if [each[:2] for each in ones] != [each[:2] for each in others]:
        one, other = (
            ", ".join(f"{s.rows:,} of {s.name}" + f" ({s.censored:,} censored)" * bool(s.censored) for s in each)
            or "none"
            for each in (ones, others)
        )
        raise ProptoError(f"{opening} the rows differ: the first fit has {one}, and the second has {other}.")
    for a, b in zip(ones, others, strict=True):
        if a.fingerprint != b.fingerprint:
            raise ProptoError(f"{opening} the values or the weights of {a.name} differ between these fits.")
        trials = _trials(first, a.name), _trials(second, b.name)
        for name in sorted(trials[0].keys() & trials[1].keys()):
            if trials[0][name] != trials[1][name]:
                raise ProptoError(
                    f"{opening} {name} is {trials[0][name]:g} in one and {trials[1][name]:g} in the other."
                )
        measures = _measure(first, a.name), _measure(second, b.name)
        if all(measures) and measures[0] != measures[1]:
            raise ProptoError(
                f"One model gives values of {a.name} a probability and the other a density, so their ratio would "
                "depend on the units. Use Censored(D, until=) to give rounded values a probability."
            )
