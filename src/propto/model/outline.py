"""What the text alone says: which names there are, what each depends on, and which the data may supply."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from propto.language import limits, written, written_lines
from propto.language.syntax import Call, Chain, Items, Label, Name, Node, Number, Statement, children, near_miss, walk
from propto.model.dates import Dates, microseconds_in, possible_dates
from propto.model.distributions import signatures
from propto.model.expressions import CONSTANTS, SUMMARIES, check_function, other_columns, picked_group
from propto.model.structure import Wanted

_DATA_ONLY = ("right", "left", "until")
_TAKE_VECTORS = (*signatures.MULTIVARIATE, "Categorical")
_VECTORS = ("weights", "values", "probs", "cut")


def wanted(statements: Sequence[Statement]) -> Wanted:
    """The names to look for in the data. Refuses a model that no data could mend."""
    return Outline(statements).wanted()


class Outline:
    def __init__(self, statements: Sequence[Statement], vectors: Collection[str] = ()) -> None:
        """`vectors` are the inputs that are known to have components."""
        self.statements: dict[str, Statement] = {}
        """By name, in the order of the text, with distributions spelt out."""
        self.calls: dict[str, Call] = {}
        """The distribution of each `~` variable."""
        for statement in statements:
            self._declare(statement)
        self._nodes = {name: list(walk(*self.expressions(name))) for name in self.statements}
        summaries = [node for nodes in self._nodes.values() for node in nodes if self._is_summary(node, vectors)]
        self.summaries = {written(node): node for node in summaries if isinstance(node, Call)}
        """Of columns, by their text. Each is a constant, so a statement does not use the names inside it."""
        self._summarised = dict.fromkeys(walk(*summaries))
        self.mentions = {name: self._names_in(nodes, name) for name, nodes in self._nodes.items()}
        """The names that each statement uses, with their first places."""
        self.indices: dict[str, Name] = {}
        """The columns that index a parameter in place of its own keys, each with its first use."""
        self.replaced: set[str] = set()
        """Those keys, which need not be columns."""
        for nodes in self._nodes.values():
            for node in nodes:
                self._check(node)
        self.order = self._in_order()
        """Each name after those that it uses."""
        self._check_limits()
        self.inputs = {
            n: node for used in self.mentions.values() for n, node in used.items() if n not in self.statements
        }
        for node in self._summarised:
            if isinstance(node, Name) and node.name not in self.statements and not self.is_constant(node):
                self.inputs.setdefault(node.name, node)
        self.keys = {key: each for each in self.statements.values() for key in each.keys}
        self._beneath: dict[str, dict[str, None]] = {}
        for name in self.order:
            self._beneath[name] = self._through_quantities(self.mentions[name])

    @property
    def jeffreys(self) -> list[str]:
        """The variables with a Jeffreys prior."""
        return [name for name, call in self.calls.items() if any(c.name == "Jeffreys" for c in signatures.nested(call))]

    def required(self) -> list[tuple[Node, str]]:
        """The conditions on every row, as in `require(age >= 18)`, each with the words for a row that breaks it."""
        calls = [node for nodes in self._nodes.values() for node in nodes if isinstance(node, Call)]
        conditions = [node.arguments[0] for node in calls if node.name == "require"]
        for node in walk(*conditions):
            if isinstance(node, Name) and node.name in self.statements:
                raise node.place.error(f"require can use only inputs, but {node.name} has a statement of its own.")
        return [(node, f"the model requires {written(node)}") for node in conditions]

    def needs(self, name: str) -> list[str]:
        """The variables and inputs that a statement uses, directly or through quantities."""
        return list(self._beneath[name])

    def feeding(self, name: str) -> list[str]:
        """Those that a variable's distribution uses as arguments. Conditions and censoring are always data."""
        operands = (item for call in signatures.nested(self.calls[name]) for item in signatures.operands(call).items())
        nodes = walk(*[node for keyword, node in operands if keyword not in _DATA_ONLY])
        return list(self._through_quantities(self._names_in(list(nodes), name)))

    def dates(self, known: Mapping[str, bool | None]) -> Dates:
        """Which parts are dates, given which inputs are."""
        dates = Dates((name, known.get(name)) for name in self.inputs)
        for name in self.order:
            if name in self.calls:
                dates.check_numbers(list(self.expressions(name)))
            else:
                dates.define(name, self.statements[name].value)
        return dates

    def lines(self) -> tuple[str, ...]:
        return written_lines(
            replace(each, value=signatures.shown(self.calls[name])) if name in self.calls else each
            for name, each in self.statements.items()
        )

    def _operations(self) -> list[tuple[str, tuple[Node, Node]]]:
        """Each operator, with what stands on its two sides."""
        chains = [node for each in self._nodes.values() for node in each if isinstance(node, Chain)]
        return [each for chain in chains for each in zip(chain.operators, pairwise(chain.operands), strict=True)]

    def widths(self) -> dict[str, int | None]:
        """The names that are indexed or stand beside `@`, with a matrix's width where `X @ b` shows it."""
        products = [pair for sign, pair in self._operations() if sign == "@"]
        indexed = [
            node.name for each in self._nodes.values() for node in each if isinstance(node, Name) and node.indices
        ]
        found: dict[str, int | None] = dict.fromkeys(indexed + _plain_names([side for p in products for side in p]))
        for left, right in products:
            call = self.calls.get(right.name) if isinstance(right, Name) else None
            size = None if call is None else signatures.size_of(call)
            if isinstance(left, Name) and not left.indices:
                found[left.name] = len(right.items) if isinstance(right, Items) else size
        return found

    def wanted(self) -> Wanted:
        nodes = [node for each in self._nodes.values() for node in each]
        pairs = self._operations()
        equalities = [pair for sign, pair in pairs if sign in ("==", "!=")]
        tests = [(a, b) for pair in equalities for a, b in (pair, pair[::-1]) if _is_label(b)]
        labelled = [a for a, _ in tests]
        on_days = [
            a for a, b in tests if isinstance(b, Label) and "-" in b.text and microseconds_in(b.text) is not None
        ]
        dated = [part for node in nodes for part in possible_dates(node)] + [s.value for s in self.statements.values()]
        matrices = set(_plain_names([left for sign, (left, _) in pairs if sign == "@"]))
        vectors = _plain_names([right for sign, (_, right) in pairs if sign == "@"] + self._arguments(_VECTORS))
        vectors += [node.name for node in nodes if isinstance(node, Name) and node.indices]
        vectors += self._whole_arguments()
        variables = {name: call for name, call in self.calls.items() if not self.statements[name].left}
        texts = _plain_names(labelled) + [name for name, call in variables.items() if call.name == "Categorical"]
        ordinal = [(n, e) for n, call in variables.items() for e in signatures.nested(call) if "cut" in e.keywords]
        texts += [name for name, call in ordinal if signatures.has_text_labels(call)]
        rows = [name for name, call in variables.items() if call.name in signatures.VECTOR_ROWS]
        ends = [node for node in self._arguments(("until",)) if isinstance(node, Name)]
        return Wanted(
            variables=tuple(variables),
            inputs=tuple(self.inputs),
            keys=tuple({**self.keys, **self.indices}),
            texts=tuple(n for n in dict.fromkeys(texts) if n in self.inputs or n in self.calls),
            constants=tuple(name for name in dict.fromkeys(vectors) if name in self.inputs and name not in matrices),
            may_be_infinite=tuple(self._through_quantities({node.name: node for node in ends})),
            vectors=tuple(filter(self.is_multivariate, rows)),
            may_be_dates=tuple(name for name in dict.fromkeys(_plain_names(dated)) if name in self.inputs),
            ranked=tuple(name for name, call in ordinal if "labels" not in call.keywords),
            ordered=self._ordered_keys(nodes),
            equal_to_dates=tuple(dict.fromkeys(_plain_names(on_days))),
        )

    def _ordered_keys(self, nodes: Sequence[Node]) -> tuple[str, ...]:
        """The last key of each process, and the columns that stand in its place."""
        along = {name: self.statements[name].keys for name, c in self.calls.items() if c.name in signatures.PROCESSES}
        uses = [node.indices[-1] for node in nodes if isinstance(node, Name) and node.name in along and node.indices]
        return tuple(dict.fromkeys([*(key for keys in along.values() for key in keys[-1:]), *_plain_names(uses)]))

    def _whole_arguments(self) -> list[str]:
        """The names in vector and matrix arguments that must themselves be a vector or a matrix, if not one number.

        In a likelihood, those in a formula for the mean are columns, as are those beside a list or a vector parameter.
        """
        used, found = {name for names in self.mentions.values() for name in names}, []
        for name, outermost in self.calls.items():
            for call in signatures.nested(outermost):
                for keyword, node in signatures.operands(call).items() if call.name in _TAKE_VECTORS else ():
                    parts = self._outside_lists(node)
                    by_row = any(map(self._is_vector, parts)) or (keyword == "mean" and not isinstance(node, Name))
                    found += (
                        _plain_names(parts)
                        if name in used or call.name in signatures.JOINT_PRIORS or not by_row
                        else []
                    )
        return found

    def _outside_lists(self, root: Node) -> list[Node]:
        """The parts of an expression, with its quantities written out, down to any lists."""
        found, waiting, quantities = [], [root], self.statements.keys() - self.calls
        while waiting:
            found.append(node := waiting.pop())
            if isinstance(node, Name) and node.name in quantities:
                quantities.remove(node.name)
                waiting.append(self.statements[node.name].value)
            elif not isinstance(node, Items):
                waiting += children(node)
        return found

    def _is_summary(self, node: Node, vectors: Collection[str]) -> bool:
        """The `min` of a vector is its least component."""
        if not isinstance(node, Call) or node.name not in SUMMARIES or len(node.arguments) != 1:
            return False
        parts = self._outside_lists(node) if node.name in ("min", "max") else []
        whole = [replace(part, indices=()) if isinstance(part, Name) else part for part in parts]
        return not any(map(self._is_vector, whole)) and not any(name in vectors for name in _plain_names(whole))

    def _is_vector(self, node: Node) -> bool:
        if isinstance(node, Name) and not node.indices and node.name in self.calls:
            return self.is_multivariate(node.name) or "size" in self.calls[node.name].keywords
        return isinstance(node, Items)

    def is_multivariate(self, name: str) -> bool:
        """Whether a variable is a whole vector or matrix. One of some correlated effects is not."""
        return self.calls[name].name in signatures.MULTIVARIATE and not self.statements[name].among

    def listed_in(self, supplied: Collection[str]) -> list[str]:
        """The statements of the form `[a, b] ~ ...` or `log(y) ~ ...` that have a column among these."""
        lists = {name: each.left for name, each in self.statements.items() if each.left}
        columns = {
            name: self._through_quantities(self._names_in(list(walk(each)), name)) for name, each in lists.items()
        }
        return [name for name, own in columns.items() if not own or any(column in supplied for column in own)]

    def _arguments(self, keywords: Sequence[str]) -> list[Node]:
        calls = [call for outermost in self.calls.values() for call in signatures.nested(outermost)]
        return [call.keywords[keyword] for call in calls for keyword in keywords if keyword in call.keywords]

    def _declare(self, statement: Statement) -> None:
        name = statement.name
        if name in self.statements:
            raise statement.place.error(
                f"{name} is defined twice. Give it one statement; where(condition, a, b) can vary an argument by row."
            )
        self.statements[name] = statement
        if statement.sign == "~":
            self.calls[name] = signatures.spelt_out(statement.value)
            if statement.columns and self.calls[name].name not in signatures.VECTOR_ROWS:
                raise statement.place.error("a list of columns can only be Multinomial or MvNormal.")
            if statement.among and (self.calls[name].name != "MvNormal" or "size" in self.calls[name].keywords):
                raise statement.value.place.error("a list of effects takes MvNormal(mean, sd=, corr=), with no size=.")
            if statement.observed and self.calls[name].name in signatures.MULTIVARIATE:
                raise statement.place.error("an observed expression is one number. List several: [log(a), log(b)] ~")
            if (
                statement.keys
                and "size" in self.calls[name].keywords
                and self.calls[name].name not in signatures.MULTIVARIATE
            ):
                raise statement.place.error("a parameter takes either groups in brackets or size=, not both.")

    def expressions(self, name: str) -> Iterator[Node]:
        statement = self.statements[name]
        if name not in self.calls:
            yield statement.value
            return
        for call in signatures.nested(self.calls[name]):
            yield from signatures.operands(call).values()
        yield from filter(None, (statement.condition, statement.left, *statement.earlier))

    def _names_in(self, nodes: Sequence[Node], owner: str) -> dict[str, Name]:
        calls = signatures.nested(self.calls[owner]) if owner in self.calls else ()
        of_itself = walk(*[call.keywords[k] for call in calls for k in ("expr", *_DATA_ONLY) if k in call.keywords])
        own = {node for node in of_itself if isinstance(node, Name) and node.name == owner}
        names: dict[str, Name] = {}
        for node in (each for each in nodes if each not in self._summarised):
            if isinstance(node, Name) and node not in own and not self.is_constant(node):
                names.setdefault(node.name, node)
        return names

    def is_constant(self, node: Name) -> bool:
        return node.name in CONSTANTS and not node.backticks and node.name not in self.statements

    def _through_quantities(self, names: dict[str, Name]) -> dict[str, None]:
        found: dict[str, None] = {}
        for name in names:
            found.update(self._beneath[name] if name in self.statements and name not in self.calls else {name: None})
        return found

    def _check(self, node: Node) -> None:
        if isinstance(node, Call):
            check_function(node)
        if not isinstance(node, Name):
            return
        if node.name in self.statements:
            if node.indices and (keys := self.statements[node.name].keys):
                if not (columns := other_columns(node.indices[: len(keys)], keys)):
                    picked_group(node, node.indices[: len(keys)], keys)
                for key, column in columns.items():
                    if column != key:
                        self.indices.setdefault(column, node)
                        self.replaced.add(key)
            return
        if not all(isinstance(index, Number) for index in node.indices):
            advice = near_miss(node.name, self.statements) or f" If it is a column, write plain {node.name}."
            raise node.place.error(f"{written(node)} has no statement with '~' or '='.{advice}")

    def _in_order(self) -> list[str]:
        sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(self.statements, ()))
        for name, used in self.mentions.items():
            sorter.add(name, *[each for each in used if each in self.statements])
        try:
            return list(sorter.static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            path = " -> ".join(cycle if len(cycle) < 12 else [*cycle[:10], "...", cycle[-1]])
            selects = len(cycle) == 2 and self.statements[cycle[0]].condition
            advice = " An 'if' needs a column of its own. If only some values can be seen, use Truncated."
            raise self.mentions[cycle[0]][cycle[1]].place.error(
                f"{cycle[0]} depends on itself, in the cycle {path}.{advice if selects else ''}"
            ) from None

    def _check_limits(self) -> None:
        extents: dict[str, tuple[int, int]] = {}
        terms = components = 0
        for name in self.order:
            statement = self.statements[name]
            depth, size = extent([each for each in (statement.value, statement.condition) if each], extents)
            if name in self.calls:
                copies = signatures.size_of(self.calls[name]) or 1
                components, size = (
                    components + copies,
                    size * (1 if self.calls[name].name in signatures.MULTIVARIATE else copies),
                )
            else:
                extents[name] = depth, size
            terms += size
            if depth > limits.DEPTH:
                raise statement.place.error(
                    f"with its quantities written out, this is nested over {limits.DEPTH} deep."
                )
            if terms > limits.TERMS:
                raise statement.place.error(f"written out in full, the model has over {limits.TERMS:,} terms.")
            if components > limits.PARAMETERS:
                raise statement.place.error(f"a model may have at most {limits.PARAMETERS:,} parameters.")


def extent(roots: Sequence[Node], quantities: dict[str, tuple[int, int]]) -> tuple[int, int]:
    """The depth and the number of nodes of some expressions, given those of the quantities in them."""
    deepest = size = 0
    waiting = [(root, 1) for root in roots]
    while waiting:
        node, depth = waiting.pop()
        below, count = quantities.get(node.name, (1, 1)) if isinstance(node, Name) else (1, 1)
        deepest, size = max(deepest, depth + below - 1), size + count
        waiting += [(child, depth + 1) for child in children(node)]
    return deepest, size


def _is_label(node: Node) -> bool:
    """A whole number that is too long for a float can only be an id."""
    return isinstance(node, Label) or (isinstance(node, Number) and node.text.isdigit() and node.value >= 2**53)


def _plain_names(nodes: Sequence[Node]) -> list[str]:
    return [node.name for node in nodes if isinstance(node, Name) and not node.indices]
