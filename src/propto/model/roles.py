"""Which variables are observed and which are parameters, given the names that the data supply."""

from collections.abc import Mapping, Sequence

from propto.errors import ProptoError
from propto.language.syntax import Name, Statement, near_miss, walk
from propto.language.writing import written_name
from propto.model.distributions import signatures
from propto.model.outline import Outline
from propto.model.structure import Shape

_COLUMNS_LISTED = 30
_ONLY_DATA = (
    " An expression before '~' must be of the data alone. For a parameter, name the expression and undo it, as in "
    "u ~ Normal(0, 1); theta = exp(u)."
)


class Roles:
    def __init__(self, outline: Outline, shapes: Mapping[str, Shape], has_data: bool, columns: Sequence[str]) -> None:
        self.outline, self.has_data = outline, has_data
        self._supplied = list(dict.fromkeys([*columns, *shapes]))
        lists = outline.listed_in(outline.inputs if has_data else shapes)
        shapes = {**shapes, **dict.fromkeys(lists, Shape("column"))}
        self.observed = [name for name in outline.calls if name in shapes]
        self.awaited = self._leaves(shapes)
        """The variables that would be observed if there were data."""
        self.parameters = [n for n in outline.order if n in outline.calls and n not in shapes and n not in self.awaited]
        if has_data and self.awaited:
            raise self._not_supplied(
                outline.statements[self.awaited[0]],
                "is probably a misspelt column. If it has no data, leave out its statement",
            )
        self._check_inputs(shapes, has_data)
        columns_to_come = dict.fromkeys([*outline.inputs, *self.awaited], Shape("column"))
        self.shapes = {**columns_to_come, **({} if has_data else self._matrices_to_come(shapes)), **shapes}
        """With a column for each name that is needed only once there are data."""
        for name in self.observed:
            self._check_observed(outline.statements[name], shapes[name])
        for name in self.parameters:
            self._check_parameter(outline.statements[name])

    def width(self, name: str) -> int | None:
        """The number of components in each row of an observed vector."""
        columns, shape = self.outline.statements[name].columns, self.shapes.get(name)
        return len(columns.items) if columns else shape.sizes[0] if shape and shape.sizes else None

    def _leaves(self, shapes: Mapping[str, Shape]) -> list[str]:
        outline = self.outline
        used = {name for names in outline.mentions.values() for name in names}
        unknown = outline.calls.keys() - shapes.keys()
        return [
            name
            for name, call in outline.calls.items()
            if name in unknown
            and name not in used
            and not outline.statements[name].keys
            and "size" not in call.keywords
            and not unknown.isdisjoint(outline.needs(name))
        ]

    def _matrices_to_come(self, shapes: Mapping[str, Shape]) -> dict[str, Shape]:
        found = {}
        for name, width in self.outline.widths().items():
            if name in self.outline.inputs and name not in shapes:
                if width is None:
                    raise self.outline.inputs[name].place.error(
                        f"{name} is used as a vector or a matrix, but none was given and the model does not show its "
                        f"size. Give {name}, or for the prior alone leave out this statement."
                    )
                found[name] = Shape("matrix", (width,))
        return found

    def _offer(self, name: str) -> str:
        if not self._supplied:
            return ""
        listed = ", ".join(map(written_name, self._supplied[:_COLUMNS_LISTED]))
        more = f" and {len(self._supplied) - _COLUMNS_LISTED} more" if len(self._supplied) > _COLUMNS_LISTED else ""
        unused = [each for each in self._supplied if each not in self.outline.inputs and each not in self.observed]
        return f"{near_miss(name, map(written_name, unused))} The data have: {listed}{more}."

    def _not_supplied(self, statement: Statement, so: str) -> ProptoError:
        if statement.observed:
            return statement.place.error(f"the data do not supply {statement.name}.{_ONLY_DATA}")
        return statement.place.error(
            f"the data do not supply {statement.name}, which {so}.{self._offer(statement.name)}"
        )

    def _check_inputs(self, shapes: Mapping[str, Shape], has_data: bool) -> None:
        outline = self.outline
        in_priors = {name for parameter in self.parameters for name in outline.needs(parameter)}
        for name, node in outline.inputs.items():
            if name not in shapes and (has_data or name in in_priors):
                advice = " For Euler's number, write exp(x)." if name == "e" else near_miss(name, outline.statements)
                lefts = walk(*[each.observed for each in outline.statements.values() if each.observed])
                if any(isinstance(each, Name) and each.name == name for each in lefts):
                    raise node.place.error(f"the data do not supply {name}.{self._offer(name)}{_ONLY_DATA}")
                raise node.place.error(
                    f"{name} has no '~' or '=' statement, and the data do not supply it.{advice}{self._offer(name)}"
                )
        for column, node in outline.indices.items():
            if column not in shapes:
                raise node.place.error(
                    f"{node.name} is indexed by {column}, but the data have no such column.{self._offer(column)}"
                )
        for key, statement in outline.keys.items():
            if key not in shapes and key not in outline.replaced:
                lack = "the data have no such column" if has_data else f"no labels were given, as in {key}=['A', 'B']"
                raise statement.place.error(
                    f"{statement.name} has a value for each {key}, but {lack}.{self._offer(key)}"
                )

    def _check_observed(self, statement: Statement, shape: Shape) -> None:
        name, outline = statement.name, self.outline
        fed = [] if shape.keyword else [other for other in outline.calls if name in outline.feeding(other)]
        if fed:
            raise statement.place.error(
                f"{name} is ambiguous: it is a column of the table, and a variable that {fed[0]} depends on. "
                f"To estimate it, rename it in the model or drop the column. If it is observed, pass it as a "
                f"keyword value, as in {name}=table[{name!r}]."
            )
        if statement.keys or "size" in outline.calls[name].keywords:
            raise statement.place.error(
                f"the data supply {name}, so it is observed, one value a row, and takes no brackets or size=. "
                f"To estimate it, rename it in the model."
            )
        family = outline.calls[name].name
        if family in signatures.JOINT_PRIORS:
            raise statement.place.error(f"{family} can only be a prior, but the data supply {name}.")
        if family in signatures.VECTOR_ROWS:
            if not self.width(name):
                raise statement.place.error(
                    f"{name} must be one vector, or a matrix with a row for each observation. For the columns of a "
                    f"table, write [a, b] ~ {family}(...)."
                )
        elif shape.kind in ("matrix", "constant"):
            raise statement.place.error(f"{name} must be one number or one column, but the data give a matrix.")

    def _check_parameter(self, statement: Statement) -> None:
        if statement.observed:
            raise self._not_supplied(statement, "must be observed")
        if statement.columns:
            raise statement.place.error("a list of columns must be observed, but the data do not supply them.")
        if statement.condition or self.outline.calls[statement.name].name == "Censored":
            raise self._not_supplied(
                statement, f"must be observed to have {'an if' if statement.condition else 'censoring'}"
            )
        for name in self.outline.needs(statement.name):
            if name not in self.shapes or self.shapes[name].kind in ("scalar", "constant"):
                continue
            if not statement.keys:
                raise self._not_supplied(statement, f"cannot be one parameter, as its prior uses the column {name}")
            if self.outline.is_multivariate(statement.name):
                raise statement.place.error(f"the prior of a vector cannot use a column, but this one uses {name}.")
