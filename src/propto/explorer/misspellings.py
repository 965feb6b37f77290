"""An input that has no value gets a slider, so a misspelt name would get one too. This refuses it."""

from __future__ import annotations

from collections.abc import Collection

from propto.explorer.knobs import leaves_of
from propto.language.syntax import near_miss
from propto.model.outline import Outline

_SHORTEST_SHUFFLED = 4


def refuse_misspelt(outline: Outline, valued: Collection[str]) -> None:
    """A name is suspect if it is near one that nothing uses, or has the letters of any other in another order."""
    used = {name for names in outline.mentions.values() for name in names}
    unused = [name for name in (*outline.calls, *valued) if name not in used and name not in leaves_of(outline)]
    known = [*outline.statements, *valued]
    for name, node in outline.inputs.items():
        if name in valued:
            continue
        meant = [each for each in unused if not _is_variant(name, each)]
        meant += [each for each in known if _is_shuffled(name, each)]
        if advice := near_miss(name, meant):
            raise node.place.error(f"{name} has no '~' or '=' statement.{advice} If not, write {name} = its value.")
        known.append(name)


def _is_variant(name: str, other: str) -> bool:
    """As sigma0 and sigma_x are of sigma."""
    return name.partition("_")[0].rstrip("0123456789") == other


def _is_shuffled(name: str, other: str) -> bool:
    return len(name) >= _SHORTEST_SHUFFLED and name.isalpha() and sorted(name) == sorted(other)
