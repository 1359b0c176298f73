"""The syntax tree: what a file says, with the place of every part and no meaning yet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

from genelang.diagnostics import Diagnostic, Source, Span

if TYPE_CHECKING:
    from lark import Token

MAX_NESTING = 200  # of brackets, and of `if`, `not`, signs and powers
MAX_DEPTH = 4 * MAX_NESTING  # of the operations in an expression: exp(1 - 2 * x) has four in one bracket

# Nodes compare by identity. They are not frozen because that doubles the time to import and to build them.


@dataclass(eq=False)
class Word:
    span: Span
    name: str
    quoted: bool = False  # in backticks
    called: bool = False  # before an opening bracket


@dataclass(eq=False)
class Literal:
    span: Span
    value: float | str


@dataclass(eq=False)
class Operation:
    """Operators are spelled as in `model.expression.Apply`."""

    span: Span
    op: str
    operands: tuple[Node, ...]


@dataclass(eq=False)
class Argument:
    """`value`, `key = value in unit`, or `at: value`."""

    span: Span
    value: Node
    key: Word | None = None
    unit: Word | None = None
    at: Node | None = None


@dataclass(eq=False)
class Call:
    span: Span
    function: Word
    arguments: tuple[Argument, ...]


Node = Word | Literal | Operation | Call


@dataclass(eq=False)
class Levels:
    span: Span
    entries: tuple[Argument, ...]


@dataclass(eq=False)
class Statement:
    span: Span
    override: Span | None = field(default=None, kw_only=True)  # of the keyword


@dataclass(eq=False)
class Heading(Statement):
    """`model`, `time` or `include`, with its text."""

    keyword: str
    text: str
    text_span: Span


@dataclass(eq=False)
class Declaration(Statement):
    keyword: str
    name: Word


@dataclass(eq=False)
class Gene(Declaration):
    copies: Node | None
    states: tuple[Word, ...]


@dataclass(eq=False)
class Species(Declaration):
    """One name of a `species` statement. `span` is its own part of `line`."""

    start: Node | None
    random: bool
    lasts: Node | None
    becomes: Word | None
    line: Span


@dataclass(eq=False)
class Quantity(Declaration):
    """A `const` or a `param`."""

    value: Node | Levels
    per: Word | None
    range: tuple[Node, Node] | None = None
    prior: Call | None = None


@dataclass(eq=False)
class Formula(Declaration):
    """A `covariate`, `let`, `input` or `noise`."""

    value: Node


@dataclass(eq=False)
class Choice(Declaration):
    options: tuple[Node, ...]


@dataclass(eq=False)
class Observation(Declaration):
    value: Node
    random: bool
    given: Node | None


@dataclass(eq=False)
class Start(Statement):
    steady: bool
    time: Node | None


@dataclass(eq=False)
class Intervention(Statement):
    time: Node
    assignments: tuple[tuple[Word, Node], ...]


@dataclass(eq=False)
class Term:
    """`2 P` or `geometric(mean = b) R`."""

    name: Word
    amount: int | Call


@dataclass(eq=False)
class Side:
    span: Span
    terms: tuple[Term, ...]


@dataclass(eq=False)
class Rate:
    span: Span
    value: Node
    whole: bool  # after `propensity`


@dataclass(eq=False)
class Reaction(Statement):
    left: Side
    right: Side
    rates: tuple[Rate, ...]  # forward, then backward
    when: Node | None


@dataclass(eq=False)
class Binding:
    """`name = value`, `name = columns "pattern"` or, with neither, `name = header`."""

    span: Span
    name: Word
    value: Node | None = None
    columns: str | None = None
    unit: Word | None = None


@dataclass(eq=False)
class Option:
    """A line of a data block that begins with `where`, `predict`, `sheet`, `no` or `using`."""

    span: Span
    keyword: str
    value: Node


@dataclass(eq=False)
class Data(Statement):
    file: Literal
    lines: tuple[Binding | Option, ...]


@dataclass(eq=False)
class File:
    """`unread` holds the words of the lines that have syntax errors."""

    source: Source
    tokens: list[Token]  # with comments and line ends; a keyword that serves as a name has the type NAME
    statements: list[Statement]
    errors: list[Diagnostic]
    unread: set[str]


def words(*parts: Any) -> Iterator[Word]:
    """The words in any parts of the tree, with the names of called functions and without those of arguments."""
    stack = list(reversed(parts))
    while stack:
        part = stack.pop()
        if isinstance(part, Word):
            yield part
        elif isinstance(part, tuple):
            stack.extend(reversed(part))
        elif isinstance(part, Argument):
            stack += [part.value, part.at]
        elif is_dataclass(part) and not isinstance(part, Span):
            stack.extend(getattr(part, each.name) for each in reversed(fields(part)))
