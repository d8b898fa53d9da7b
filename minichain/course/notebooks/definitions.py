"""The statements of a notebook that only define names, and the names that each needs."""

import ast
import copy
import linecache
import re
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from IPython.core.inputtransformer2 import TransformerManager

from minichain.course.notebooks.saved import Cell

LATE = (ast.FunctionDef, ast.ClassDef)
SIMPLE = (*LATE, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, ast.AugAssign)
# These run the cell's Python as usual, but IPython would hand it over as one string.
WRAPPING_MAGIC = re.compile(r"\A\s*%%(time|capture|prun)\b.*")
TIMED_LINE = re.compile(r"^([ \t]*)%time +", re.M)
TRAINING = re.compile(r"fit|minimize|step|backward|train(_\w+)?|\w+_train")
FILLING = {"append", "extend", "insert", "setdefault", "update"}


@dataclass(eq=False)
class Definition:
    statement: ast.stmt
    filename: str
    cell: int
    binds: set[str]
    uses: set[str]

    @property
    def looks_up_late(self) -> bool:
        """A function looks names up when it is called; an assignment, where it stands."""
        return isinstance(self.statement, LATE)

    @property
    def imports_everything(self) -> bool:
        return isinstance(self.statement, ast.ImportFrom) and self.statement.names[0].name == "*"


def definitions_in(cell: Cell, notebook: str) -> list[Definition]:
    """Raises SyntaxError if the cell does not compile."""
    filename = f"<{notebook}, cell {cell.number}>"
    with warnings.catch_warnings(action="ignore"):
        try:
            python = TIMED_LINE.sub(r"\1", WRAPPING_MAGIC.sub("pass", cell.source))
            source = TransformerManager().transform_cell(python)
            statements = filter(_only_defines, _one_import_each(ast.parse(source).body))
            found = [Definition(s, filename, cell.number, *_names(s)) for s in statements]
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error)) from error
    # So that an exception can be shown at the learner's line.
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    return found


def _one_import_each(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """So that a package which is missing here, and which no answer uses, does no harm."""
    for statement in statements:
        if not isinstance(statement, (ast.Import, ast.ImportFrom)):
            yield statement
            continue
        for alias in statement.names:
            single = copy.copy(statement)
            single.names = [alias]
            yield single


def _only_defines(statement: ast.stmt) -> bool:
    if isinstance(statement, (ast.If, ast.Try)):
        wanted = any(map(_only_defines, _branches(statement)))
    else:
        wanted = isinstance(statement, SIMPLE) or bool(_changed_by(statement))
    return wanted and not _trains(statement)


def _changed_by(statement: ast.stmt) -> set[str]:
    """The names of the lists, tables and objects that it fills in."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method))) if method in FILLING:
            return {name} - {"np"}
        case ast.Assign([ast.Subscript(ast.Name(name)) | ast.Attribute(ast.Name(name))]):
            return {name}
        case ast.For() | ast.If():
            return {name for inner in _branches(statement) for name in _changed_by(inner)}
    return set()


def _branches(statement: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler):
            yield from child.body


def _trains(statement: ast.stmt) -> bool:
    """Even an answer that reads a name such as `history` by mistake must not start a run."""
    called = (
        getattr(node.func, "attr", getattr(node.func, "id", ""))
        for node in ast.walk(statement)
        if isinstance(node, ast.Call)
    )
    return not isinstance(statement, LATE) and any(map(TRAINING.fullmatch, called))


def _names(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The global names that a statement binds or changes, and those that it reads."""
    top = symtable.symtable(ast.unparse(statement), "<cell>", "exec")
    binds = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    uses, scopes = set(), [top]
    while scopes:
        scope = scopes.pop()
        uses |= {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
        scopes += scope.get_children()
    # An import may add to an earlier one, as `import a.b` does, or fail and leave it in force.
    if isinstance(statement, (ast.AugAssign, ast.Import, ast.ImportFrom)):
        uses |= binds
    if isinstance(statement, ast.For):  # a loop's own variables are no answer's business
        return _changed_by(statement), uses - binds
    return binds | _changed_by(statement), uses
