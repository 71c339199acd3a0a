"""Accuracy from a few labels and a pool of unlabelled rows, ours beside the peers'.

    pip install . --group labeling
    python benchmarks/labeling/accuracy.py [--data FOLDER] [--sections ...] [--methods ...]
    python benchmarks/labeling/accuracy.py FILE.npz ...

The first form runs on six public sets, and fetches and embeds those that FOLDER lacks. The second
runs on any files that hold X and y. A section about one public set is left out without its file.

Classes with fewer than 25 rows are dropped. A pool has 3,000 rows, or two thirds of a smaller set,
and the other rows score a method. A batch has as many rows as there are classes, and at least 20.
"""

import argparse
import sys
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np

# The other benchmarks hold the encoders, the reader of files and the logistic regression.
sys.path.append(str(Path(__file__).resolve().parents[1]))

from audits import audits
from chosen import chosen_are_not_random
from protocol import read_set
from tables import by_batches, long_tail, out_of_scope, own_split, pool_gain

from skdircol.metrics import ResultTable

SETS = (
    "banking77_minilm",
    "clinc150_minilm",
    "clinc75_distilbert",
    "mnist5k",
    "atis_minilm",
    "cifar100_dinov2",
)
# Each is a module with a list of METHODS.
FAMILIES = "baseline", "peers", "ours"
SECTIONS = {
    section.__name__: section
    for section in (
        by_batches,
        pool_gain,
        long_tail,
        out_of_scope,
        own_split,
        audits,
        chosen_are_not_random,
    )
}
SET_OF_SECTION = {
    long_tail: "banking77_minilm",
    out_of_scope: "clinc150_minilm",
    own_split: "banking77_minilm",
    audits: "banking77_minilm",
}


def public_file(folder: Path, name: str) -> Path:
    """Return the path of a public set, after fetching and embedding it if it is not there."""
    path = folder / f"{name}.npz"
    if not path.exists():
        print(f"Fetching and embedding {path}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        # Imported late, so that files that exist need no torch.
        arrays = getattr(import_module("public_sets"), name)()
        # A run that is stopped must not leave half a file under the final name.
        partial = path.with_suffix(".partial.npz")
        np.savez_compressed(partial, **arrays)
        partial.replace(path)
    return path


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, help="in place of the public sets")
    parser.add_argument("--data", type=Path, default=Path("build/data"), metavar="FOLDER")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument(
        "--methods", nargs="+", choices=FAMILIES, default=FAMILIES, help="the rows of by_batches"
    )
    parser.add_argument("--seeds", type=int, default=5, help="how many, counted from 0")
    args = parser.parse_args()
    if args.seeds < 1:
        parser.error("--seeds must be at least 1.")
    if len({path.stem for path in args.files}) < len(args.files):
        parser.error("The files' names head the columns, so they must differ.")
    # A bad file is refused now, and not after minutes of work on the others.
    for path in args.files:
        try:
            read_set(path)
        except (OSError, ValueError) as error:
            parser.error(str(error))
    return args


def main() -> None:
    args = parse_arguments()
    paths = args.files or [public_file(args.data, name) for name in SETS]
    by_name, seeds = {path.stem: path for path in paths}, range(args.seeds)
    warnings.simplefilter("ignore")
    for name in args.sections:
        section = SECTIONS[name]
        if section is by_batches:
            # Imported late, so that a run without the peers needs no scikit-activeml.
            families = map(import_module, args.methods)
            rows = by_batches(paths, seeds, [m for family in families for m in family.METHODS])
        elif section not in SET_OF_SECTION:
            rows = section(paths, seeds)
        elif SET_OF_SECTION[section] in by_name:
            rows = section(by_name[SET_OF_SECTION[section]], seeds)
        else:
            print(f"Left out {name}, which needs {SET_OF_SECTION[section]}.npz.", file=sys.stderr)
            continue
        print(f"{name}: {section.__doc__}\n{ResultTable(rows)}\n", flush=True)


if __name__ == "__main__":
    main()
