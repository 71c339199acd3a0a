import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import skdircol

PACKAGE, ROOT = Path(skdircol.__file__).parent, Path(__file__).parents[2]
LAYERS = [
    ["backends"],
    ["_data"],
    ["_storage"],
    ["_bounds"],
    ["_classes", "_pairs"],
    ["fewshot", "theory"],
    ["metrics"],
    ["datasets"],
    ["plotting", "testing"],
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
PUBLIC = ["", ".backends", ".datasets", ".fewshot", ".metrics", ".plotting", ".testing", ".theory"]


def imports():
    """Yield each part of the package with a part, or a library, that it imports."""
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts[0], alias.name.split(".")[0]) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level in (0, len(parts)):
                yield parts[0], (node.module or node.names[0].name).split(".")[0]


def test_imports_point_one_way():
    inner = {(user, used) for user, used in imports() if used in LEVELS}
    assert len(inner) > 15
    assert [(user, used) for user, used in inner if LEVELS[used] >= LEVELS[user]] == []


def test_libraries_stay_in_their_layer():
    pairs = set(imports())
    assert {user for user, used in pairs if used in ("cupy", "cupyx", "torch")} == {"backends"}
    assert {user for user, used in pairs if used == "sklearn"}.isdisjoint({"backends", "_bounds"})
    assert {user for user, used in pairs if used == "matplotlib"} == {"plotting"}


def test_importing_loads_no_extra():
    code = "import sys, skdircol; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    extras = {"matplotlib", "cupy", "dask", "hypothesis", "torch", "tqdm"}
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


def test_the_demo(tmp_path):
    command = [sys.executable, ROOT / "doc/demo.py", tmp_path / "demo.png"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = {
        name: list(map(float, row.split()))
        for name, row in re.findall(r"^(raw|PCA\S*) +([\d. ]+)$", output, re.M)
    }
    accuracy, collapse, bound = rows.pop("PCA++")
    assert len(rows) == 3
    assert all(accuracy > a and collapse < c and bound < b for a, c, b in rows.values())
    assert (tmp_path / "demo.png").stat().st_size > 10_000
