import ast
import importlib
import inspect
import re
import subprocess
import sys
import typing
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import skdircol

PACKAGE, ROOT = Path(skdircol.__file__).parent, Path(__file__).parents[2]
# The table of layers in the docs is the only one. Its first row is the top layer.
LAYOUT = (ROOT / "doc/contributing.rst").read_text(encoding="utf-8").split("\nLayout\n")[1]
LAYERS = [re.findall(r"``(\w+)(?:/|\.py)``", row) for row in re.findall(r"\* - (``.*)", LAYOUT)]
LEVELS = {name: -depth for depth, names in enumerate(LAYERS) for name in names}
PUBLIC = ["", ".backends", ".datasets", ".fewshot", ".metrics", ".plotting", ".testing", ".theory"]
PUBLIC += [".export", ".labeling", ".losses", ".monitoring"]


def imported_paths():
    """Yield each part of the package with each thing it imports, as the pieces of its name."""
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts[0], alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level in (0, len(parts)):
                module = node.module.split(".") if node.module else []
                yield from ((parts[0], [*module, alias.name]) for alias in node.names)


def imports():
    return {(user, pieces[0]) for user, pieces in imported_paths()}


def test_the_table_of_layers_lists_every_part():
    parts = {path.relative_to(PACKAGE).with_suffix("").parts[0] for path in PACKAGE.rglob("*.py")}
    assert parts - {"__init__"} == set(LEVELS)


def test_imports_point_one_way():
    inner = {(user, used) for user, used in imports() if used in LEVELS}
    assert len(inner) > 15
    # Only a subfolder of _pairs imports this.
    assert ("_pairs", ["_blocks", "neighbors", "neighbor_means"]) in imported_paths()
    assert [(user, used) for user, used in inner if LEVELS[used] >= LEVELS[user]] == []


def test_no_public_package_imports_the_private_modules_of_another():
    reaches = {
        (user, pieces[0])
        for user, pieces in imported_paths()
        if {f".{user}", f".{pieces[0]}"} <= set(PUBLIC)
        and any(piece.startswith("_") for piece in pieces)
    }
    # The exact moments of a simulation need the laws that the generators draw from.
    assert reaches == {("testing", "datasets")}


def test_no_folder_is_a_catch_all():
    sizes = Counter(path.parent for path in PACKAGE.rglob("*.py"))
    assert [folder for folder, size in sizes.items() if size > 12] == []


def test_the_tests_mirror_the_package():
    folders = {path.parent.name.lstrip("_") for path in PACKAGE.glob("*/__init__.py")}
    assert {path.parent.name for path in ROOT.glob("tests/*/test_*.py")} == {*folders, "package"}


def test_libraries_stay_in_their_layer():
    pairs = imports()
    assert {user for user, used in pairs if used in ("cupy", "cupyx", "torch")} == {"backends"}
    formulas = {"backends", "_bounds", "_confidence"}
    assert {user for user, used in pairs if used == "sklearn"}.isdisjoint(formulas)
    assert {user for user, used in pairs if used == "matplotlib"} == {"plotting"}
    assert {user for user, used in pairs if "onnx" in used} == {"export"}


def test_importing_loads_no_extra():
    code = "import sys, skdircol; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    extras = {"matplotlib", "cupy", "dask", "hypothesis", "onnx", "skl2onnx", "torch", "tqdm"}
    assert "skdircol" in loaded.stdout.split()
    assert extras.isdisjoint(loaded.stdout.split())


@pytest.mark.parametrize("suffix", PUBLIC)
def test_each_export_is_documented(suffix):
    module = importlib.import_module(f"skdircol{suffix}")
    sections = re.split(
        r"\.\. currentmodule:: (\S+)", (ROOT / "doc/api.rst").read_text(encoding="utf-8")
    )
    listed = dict(zip(sections[1::2], sections[2::2], strict=True))[module.__name__].split()
    for name in set(module.__all__) - {other[1:] for other in PUBLIC}:
        assert name in listed
        assert getattr(module, name).__doc__


@pytest.mark.parametrize("suffix", PUBLIC)
def test_each_public_class_shows_its_source_and_its_type_hints(suffix):
    module = importlib.import_module(f"skdircol{suffix}")
    classes = [getattr(module, name) for name in module.__all__]
    for public in filter(inspect.isclass, classes):
        assert f"class {public.__name__}" in inspect.getsource(public)
        assert set(typing.get_type_hints(public)) >= set(inspect.get_annotations(public))
        for _, method in inspect.getmembers(public, inspect.isroutine):
            if (getattr(method, "__module__", None) or "").startswith("skdircol"):
                assert set(typing.get_type_hints(method)) == set(inspect.get_annotations(method))


def test_the_demo(tmp_path):
    command = [sys.executable, ROOT / "doc/demo.py", tmp_path / "demo.png"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rounds = np.array(re.findall(r"^(\d+) +\d+ +\S+ +(\S+) +(\S+)$", output, re.M), float)
    assert rounds[:, 0].tolist() == [20, 40, 60, 80]
    assert np.all(rounds[:, 1] > rounds[:, 2] + 0.05)
    assert "Certificate(with 95% confidence" in output
    rows = {
        name: list(map(float, row.split()))
        for name, row in re.findall(r"^(raw|PCA\S*) +([\d. ]+)$", output, re.M)
    }
    accuracy, collapse, bound = rows.pop("PCA++")
    assert len(rows) == 3
    assert all(accuracy > a and collapse < c and bound < b for a, c, b in rows.values())
    assert (tmp_path / "demo.png").stat().st_size > 10_000
