"""The arithmetic of tests/gpu/check. The first argument names a function below."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np


def perplexity() -> bool:
    """The CPU's result and then the device's come on standard input."""
    expected, found = (json.loads(line)["perplexity"] for line in sys.stdin)
    print(f"perplexity {found:.4f}, and {expected:.4f} on the CPU")
    return bool(abs(found / expected - 1) <= 0.003)


def logits(expected_path: str, found_path: str) -> bool:
    """Most of the difference is the CPU's, which rounds activations to 8 bits."""
    expected, found = (np.fromfile(path, np.float32) for path in (expected_path, found_path))
    error = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    print(f"logits differ from the CPU's by {error:.2e} of their size")
    return error <= 0.02


def show(row: dict[str, Any]) -> None:
    work = f"{Path(row['model_filename']).stem} {row['test']} x{row['n_parallel']}"
    print(f"{work:44} {row['avg_ts']:8.0f} ± {row['stddev_ts']:.0f}")


def rows() -> bool:
    """Rows of ingot-bench come on standard input."""
    for line in sys.stdin:
        show(json.loads(line))
    return True


def table() -> bool:
    """Rows of ingot-bench, and then ingot-run's answer, come on standard input."""
    *timed, answer = (json.loads(line) for line in sys.stdin)
    for row in timed:
        show(row)
    rate = answer["timings"]["predicted_per_second"]
    print(f"{'ingot-run on the first':44} {rate:8.0f}")
    return bool(rate >= 0.95 * next(row["avg_ts"] for row in timed if row["test"] == "tg128"))


if __name__ == "__main__":
    sys.exit(not globals()[sys.argv[1]](*sys.argv[2:]))
