"""The statements of a notebook that only define names, and the names that each needs."""

import ast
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
TRAINING = re.compile(r"fit|minimize|train(_\w+)?|\w+_train")


@dataclass(eq=False)
class Definition:
    statement: ast.stmt
    filename: str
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
            source = TransformerManager().transform_cell(WRAPPING_MAGIC.sub("pass", cell.source))
            statements = filter(_only_defines, ast.parse(source).body)
            found = [Definition(s, filename, *_names(s)) for s in statements]
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error)) from error
    # So that an exception can be shown at the learner's line.
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    return found


def _only_defines(statement: ast.stmt) -> bool:
    if isinstance(statement, (ast.If, ast.Try)):
        inner = list(_branches(statement))
        return any(map(_only_defines, inner)) and not any(map(_trains, inner))
    return isinstance(statement, SIMPLE) and not _trains(statement)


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
    if isinstance(statement, (ast.AugAssign, ast.Import)):  # `import a.b` adds to `import a.c`
        uses |= binds
    for target in getattr(statement, "targets", ()):
        if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
            binds.add(target.value.id)
    return binds, uses
