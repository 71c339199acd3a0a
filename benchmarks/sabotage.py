"""Break the formulas one operator at a time, and list the faults that no test notices.

    python benchmarks/sabotage.py skdircol/_bounds/margin.py --tests tests/bounds

The tests are collected and run once, to learn which of them call which function. Each fault is
then put into a forked copy of that process, which runs those tests until one fails. No file is
changed. It needs a system that can fork.
"""

import argparse
import ast
import copy
import importlib
import inspect
import os
import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import Phase, settings

OPERATORS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.BitAnd: ast.BitOr,
    ast.BitOr: ast.BitAnd,
    ast.And: ast.Or,
    ast.Or: ast.And,
}
COMPARISONS = {ast.Lt: ast.Gt, ast.LtE: ast.Gt, ast.Gt: ast.Lt, ast.GtE: ast.Lt}
CALLS = {"maximum": "minimum", "minimum": "maximum", "max": "min", "min": "max", "sum": "mean"}
BROADCASTS = {"(:, None)": "x[None, :]", "(None, :)": "x[:, None]"}
SECONDS_BEFORE_A_HANG = 20


@dataclass(frozen=True)
class Fault:
    path: Path
    qualified_name: str
    function: ast.FunctionDef
    line: int
    description: str

    def apply(self) -> None:
        """Swap the function's code, so that every module that imported it sees the fault."""
        target = importlib.import_module(".".join(self.path.with_suffix("").parts))
        for name in self.qualified_name.split("."):
            target = inspect.getattr_static(target, name)
        target = inspect.unwrap(getattr(target, "fget", target))
        tree = ast.fix_missing_locations(ast.Module([self.function], []))
        constants = compile(tree, str(self.path), "exec").co_consts
        (target.__code__,) = (
            code for code in constants if getattr(code, "co_name", "") == self.function.name
        )


def broken(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the faulty versions of one expression."""
    new = copy.deepcopy(node)
    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) if type(op) in OPERATORS:
            new.op = OPERATORS[type(op)]()
        case ast.Compare(ops=[op]) if type(op) in COMPARISONS:
            new.ops = [COMPARISONS[type(op)]()]
        case ast.Constant(value=value) if type(value) in (int, float):
            new.value = value + 1
        case (
            ast.UnaryOp(op=ast.USub() | ast.Invert(), operand=new)
            | ast.Attribute(attr="T", value=new)
        ):
            pass
        case ast.Attribute(attr=name) if name in CALLS:
            new.attr = CALLS[name]
        case ast.Subscript(slice=index) if ast.unparse(index) in BROADCASTS:
            new.slice = ast.parse(BROADCASTS[ast.unparse(index)], mode="eval").body.slice
        case _:
            return
    yield new
    if isinstance(node, ast.BoolOp):  # a guard that is dropped
        yield from node.values


def expressions(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a statement, without its messages and the indices of shapes."""
    is_shape = isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith(".shape")
    if not is_shape and not isinstance(node, ast.Raise | ast.JoinedStr | ast.arguments):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from expressions(child)


def faults_of(path: Path, names: list[str]) -> Iterator[Fault]:
    for top in ast.parse(path.read_text()).body:
        is_class = isinstance(top, ast.ClassDef)
        for function in top.body if is_class else [top]:
            if not isinstance(function, ast.FunctionDef) or (names and function.name not in names):
                continue
            name = f"{top.name}." * is_class + function.name
            for node in (node for line in function.body for node in expressions(line)):
                for new in broken(node):
                    text = f"{ast.unparse(node)}  ->  {ast.unparse(new)}"
                    # The memo makes deepcopy put the faulty node in place of the sound one.
                    faulty = copy.deepcopy(function, {id(node): new})
                    yield Fault(path, name, faulty, node.lineno, text)


class Saboteur:
    """A pytest plugin that takes over the running of the collected tests."""

    def __init__(self, faults: list[Fault]) -> None:
        self.faults = faults
        self.callers: dict[tuple[str, str], set[int]] = defaultdict(set)
        self.seconds: list[float] = []

    def pytest_collection(self) -> None:
        # Shrinking a failing example would take most of the time.
        settings.register_profile("sabotage", settings(), phases=[Phase.explicit, Phase.generate])
        settings.load_profile("sabotage")

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        session.config.pluginmanager.unregister(name="terminalreporter")
        self.trace(session.items)
        survivors, catches = Counter(), defaultdict(Counter)
        for fault in self.faults:
            key = str(fault.path.resolve()), fault.qualified_name
            order = sorted(self.callers[key], key=lambda i: self.seconds[i] / 20 ** catches[key][i])
            catcher = self.first_failure(fault, [session.items[i] for i in order])
            if catcher is None:
                survivors[fault.path] += 1
                print(f"{fault.path}:{fault.line}: {fault.description}", flush=True)
            elif catcher < len(order):
                catches[key][order[catcher]] = min(catches[key][order[catcher]] + 1, 2)
        for path, count in Counter(fault.path for fault in self.faults).items():
            print(f"{path}: {survivors[path]} of {count} survive")
        print(f"In all: {survivors.total()} of {len(self.faults)} survive")
        return True

    def trace(self, tests: list[pytest.Item]) -> None:
        """Run each test on the sound code, and note its time and the functions that it calls."""
        for number, test in enumerate(tests):

            def note(frame, event, argument, number=number):
                self.callers[frame.f_code.co_filename, frame.f_code.co_qualname].add(number)

            start = time.process_time()
            sys.settrace(note)
            failed = fails(test)
            sys.settrace(None)
            self.seconds.append(time.process_time() - start)
            if failed:
                pytest.exit(f"{test.nodeid} fails on the sound code.")

    def first_failure(self, fault: Fault, tests: list[pytest.Item]) -> int | None:
        """Return the position of the first test that fails (254 for a hang or a crash), or None."""
        if child := os.fork():
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            return None if code == 255 else code if code >= 0 else 254
        fault.apply()
        for position, test in enumerate(tests):
            signal.setitimer(signal.ITIMER_PROF, SECONDS_BEFORE_A_HANG)
            if fails(test):
                os._exit(min(position, 254))
        os._exit(255)


def fails(test: pytest.Item) -> bool:
    test.ihook.pytest_runtest_protocol(item=test, nextitem=None)
    return test.session.testsfailed > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="FILE, or FILE:FUNCTION:FUNCTION...")
    parser.add_argument("--tests", nargs="+", default=["tests/bounds"])
    arguments = parser.parse_args()
    # Dask's threads do not survive a fork, and a test would wait for them for ever.
    os.environ["DASK_SCHEDULER"] = "synchronous"
    sources = [source.split(":") for source in arguments.sources]
    faults = [fault for path, *names in sources for fault in faults_of(Path(path), names)]
    options = ["-qs", "--tb=no", "--assert=plain", "-p", "no:cacheprovider", *arguments.tests]
    pytest.main(options, plugins=[Saboteur(faults)])


if __name__ == "__main__":
    main()
