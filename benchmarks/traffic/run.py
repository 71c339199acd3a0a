"""Skewed classes, evaluations, the search for a rare class, and the checks after shipping.

    pip install . --group labeling
    python benchmarks/traffic/run.py DATA [--sections ...] [--seeds N]

DATA has the files of benchmarks/labeling/accuracy.py, and sms_spam_minilm.npz and
tweet_emotion_minilm.npz. Each holds X and y. Classes with fewer than 15 rows are dropped.
"""

import argparse
import sys
import warnings
from pathlib import Path

# The other benchmarks hold the reader of files and the timer.
sys.path.append(str(Path(__file__).resolve().parents[1]))

from checks import drift, large, search, spot_checks
from evaluations import evaluations
from skew import balanced, skewed, without_a_pool

from skdircol.metrics import ResultTable

SECTIONS = {
    section.__name__: section
    for section in (
        skewed,
        balanced,
        without_a_pool,
        evaluations,
        search,
        drift,
        spot_checks,
        large,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--seeds", type=int, default=8, help="how many, counted from 0")
    args = parser.parse_args()
    if args.seeds < 1:
        parser.error("--seeds must be at least 1.")
    warnings.simplefilter("ignore")
    for name in args.sections:
        rows = SECTIONS[name](args.data, range(args.seeds))
        print(f"{name}: {SECTIONS[name].__doc__}\n{ResultTable(rows)}\n", flush=True)


if __name__ == "__main__":
    main()
