"""Draw the 2-way error and its bounds against shots: Figure 3 of Luthra, Salunkhe and Galanti.

python benchmarks/collapse/shots.py EMBEDDINGS.npz [--output FOLDER]
"""

import argparse
import math
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from labelled_arrays import read_arrays

from skdircol.metrics import ResultTable
from skdircol.plotting import FewShotErrorDisplay

METHODS = ("cantelli", "fourth_moment", "optimized", "luthra2025")
SHOTS = (1, 2, 5, 10, 20, 50, 100, 200, 500)
N_EPISODES = 10_000


def tabulate(display: FewShotErrorDisplay) -> ResultTable:
    """Return the curves as rows, with NaN where the classes are too small to measure the error."""
    rows = []
    for m in (*SHOTS, math.inf):
        result = display.measured.get(m)
        error, std_error = (result.mean, result.std_error) if result else (math.nan, math.nan)
        bounds = {method: curve[m] for method, curve in display.bounds.items()}
        rows.append({"shots": m, "error": error, "std_error": std_error, **bounds})
    return ResultTable(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="an .npz with X and y")
    parser.add_argument("--output", type=Path, default=Path("build/figures"))
    args = parser.parse_args()
    figure, ax = plt.subplots(figsize=(8.5, 4.8), layout="constrained")
    try:
        X, y = read_arrays(args.data, min_rows=2)
        args.output.mkdir(parents=True, exist_ok=True)
        display = FewShotErrorDisplay.from_data(
            X,
            y,
            n_shots=SHOTS,
            n_ways=2,
            methods=METHODS,
            n_episodes=N_EPISODES,
            forecast=False,
            ax=ax,
        )
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(tabulate(display))
    ax.set_title(args.data.stem)
    ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    path = args.output / f"collapse_shots_{args.data.stem}.png"
    figure.savefig(path, dpi=100)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
