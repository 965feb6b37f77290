"""A syntax tree back to model text, which parses to the same tree."""

from collections.abc import Iterable

from propto.language import syntax
from propto.language.syntax import PRECEDENCE, Call, Chain, Items, Label, Name, Node, Number, Statement, Unary


def written(node: Node | Statement) -> str:
    match node:
        case Statement():
            condition = f" if {written(node.condition)}" if node.condition else ""
            name = node.name if node.left else written_name(node.name, node.keys)
            name = written(Items(node.place, node.among)) if node.among else name
            return f"{name} {node.sign} {written(node.value)}{condition}"
        case Number():
            return node.text
        case Label():
            return "'" + node.text.replace("'", "''") + "'"
        case Name():
            name = _in_backticks(node.name) if node.backticks else node.name
            return f"{name}[{', '.join(map(written, node.indices))}]" if node.indices else name
        case Call():
            keywords = [f"{keyword}={written(value)}" for keyword, value in node.keywords.items()]
            return f"{node.name}({', '.join([*map(written, node.arguments), *keywords])})"
        case Items():
            return f"[{', '.join(map(written, node.items))}]"
        case Unary():
            return ("not " if node.operator == "not" else "-") + _within(node.operand, _precedence(node))
        case Chain():
            first, *others = (_within(operand, _precedence(node) + 1) for operand in node.operands)
            signs = (sign if sign == "^" else f" {sign} " for sign in node.operators)
            return first + "".join(sign + other for sign, other in zip(signs, others, strict=True))


def written_lines(statements: Iterable[Statement]) -> tuple[str, ...]:
    """Correlated effects share a line."""
    return tuple(written(each) for each in statements if not each.earlier)


def written_name(name: str, keys: tuple[str, ...] = ()) -> str:
    """A name as model text, in backticks if it needs them, with any key columns in brackets."""
    plain = name if name.isidentifier() and name not in syntax.RESERVED else _in_backticks(name)
    return f"{plain}[{', '.join(map(written_name, keys))}]" if keys else plain


def name_of(node: Node) -> str:
    """The name of the variable that an observed expression is."""
    return _within(node, syntax.ATOM)


def _in_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _precedence(node: Node) -> int:
    if isinstance(node, Unary):
        return syntax.NOT if node.operator == "not" else syntax.NEGATION
    return PRECEDENCE[node.operators[0]] if isinstance(node, Chain) else syntax.ATOM


def _within(node: Node, level: int) -> str:
    return written(node) if _precedence(node) >= level else f"({written(node)})"
