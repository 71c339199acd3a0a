"""The command line that the scripts share."""

import argparse
from pathlib import Path
from typing import Any


def parse_arguments(
    description: str | None,
    *,
    draws: int,
    options: dict[str, dict[str, Any]] | None = None,
    **files: str,
) -> argparse.Namespace:
    """Read one path for each keyword of ``files``, whose value is its help."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, contents in files.items():
        parser.add_argument(name, type=Path, help=contents)
    for flag, settings in (options or {}).items():
        parser.add_argument(flag, **settings)
    parser.add_argument("--draws", type=int, default=draws, help="seeds run from 0 up")
    parser.add_argument("--output", type=Path, default=Path("build/figures"))
    arguments = parser.parse_args()
    if arguments.draws < 2:
        parser.error("a standard error needs --draws of 2 or more")
    arguments.output.mkdir(parents=True, exist_ok=True)
    return arguments
