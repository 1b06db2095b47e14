"""Times whole runs of ingot-tokenize and llama-tokenize in turn, then inputs that provoke slowness.

usage: tokenize_speed.py INGOT_TOKENIZE LLAMA_TOKENIZE TEXT MODEL.gguf...
"""

import subprocess
import sys
import time
from pathlib import Path

HARD_INPUTS = {"a": b"a", "A": b"A", "space": b" ", "broken": b"\xe2\x96", "words": b"a "}


def seconds(command: list[str], data: bytes = b"") -> float:
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    subprocess.run(command, input=data, stdout=quiet, stderr=quiet, check=True)
    return time.perf_counter() - start


def main(ours: str, theirs: str, text: str, *models: str) -> None:
    for model in models:
        flags = ["-m", model, "-f", text, "--ids", "--no-escape"]
        rounds = [(seconds([ours, *flags]), seconds([theirs, *flags])) for _ in range(3)]
        ingot, llama = (1e3 * min(times) for times in zip(*rounds, strict=True))
        print(f"{Path(model).name}: {ingot:.0f} ms against {llama:.0f} ms, {llama / ingot:.1f}x")
        for name, unit in HARD_INPUTS.items():
            inputs = [unit * (size // len(unit)) + b"1" for size in (1 << 18, 1 << 20)]
            small, large = (1e3 * seconds([ours, model, "--ids"], data) for data in inputs)
            print(f"  {name}: {small:.0f} ms for 256 KiB, {large:.0f} ms for 1 MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
