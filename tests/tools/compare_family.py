"""Checks logits, as the logits tool writes them, against those recorded from transformers.

    compare_family.py FAMILY.DEVICE...

Prints each file's largest error relative to the largest logit, and fails if one is over 1e-4.
"""

import sys
from pathlib import Path

import make_family
import numpy as np

TOLERANCE = 1e-4


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.abs(found - expected).max() / np.abs(expected).max())


def family_error(name: str, logits: np.ndarray) -> float:
    expected = np.fromfile(make_family.FAMILIES / name / "logits.f32", "<f4")
    return relative_error(make_family.kept_logits(logits).ravel(), expected)


def main() -> None:
    paths = [Path(argument) for argument in sys.argv[1:]]
    errors = [family_error(path.stem, np.fromfile(path, "<f4")) for path in paths]
    print(*(f"{path} {error:.1e}" for path, error in zip(paths, errors)), sep="\n")
    sys.exit(0 if all(error <= TOLERANCE for error in errors) else 1)


if __name__ == "__main__":
    main()
