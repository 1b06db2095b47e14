"""Compares ingot-quantize's choice of types with llama.cpp's, as tests/data records it."""

import json
import subprocess
import sys
import zlib
from pathlib import Path


def chosen_types(options: str, mix: str) -> str:
    command = ["ingot-quantize", "-q", "--json", "--dry-run", *options.split(), "model", mix]
    tensors = json.loads(subprocess.check_output(command))["tensors"]
    lines = sorted(f"{t['name']} {t['type']}\n" for t in tensors if t["type"] != t["from"])
    return f"{zlib.crc32(''.join(lines).encode()):08x}"


def main() -> None:
    tools = Path(__file__).resolve().parent
    checked, wrong = 0, []
    for line in (tools.parent / "data/quant_mixes.txt").read_text().splitlines():
        model, options, sums = line.split("|")
        subprocess.check_call([sys.executable, tools / "quant_model.py", "model", *model.split()])
        for mix, expected in (pair.split("=") for pair in sums.split()):
            checked += 1
            if chosen_types(options, mix) != expected:
                wrong.append(f"{mix} differs on {model}")
    print(checked, "checked")
    sys.exit("\n".join(wrong) or None)


if __name__ == "__main__":
    main()
