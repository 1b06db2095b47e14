#!/usr/bin/env python3
"""Write a model of shape_model.py's in a mix that it lacks.

Each tensor gets the type that llama-quantize would give it, and valid random
blocks of that type. A real IQ2_M quantization would take hours, and speed does
not depend on the values.

    mixed_shape.py ../shared/tools llama-quantize llama3.2-1b f16.gguf IQ2_M out.gguf
"""

import argparse
import re
import subprocess

from more_types import write_model

FILE_TYPES = {"Q3_K_M": 12, "Q5_K_M": 17, "Q6_K": 18, "IQ2_M": 29, "IQ4_XS": 30}


def planned_types(quantize: str, source: str, mix: str) -> dict[str, str]:
    command = [quantize, "--dry-run", source, mix]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    found = re.findall(r"\] (\S+) +- \[.*-> .*\((\w+)\)", log)
    return {name: kind.lower() for name, kind in found}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tools", help="the folder of shape_model.py")
    parser.add_argument("quantize", help="llama.cpp's llama-quantize")
    parser.add_argument("shape")
    parser.add_argument("source", help="that shape in F16")
    parser.add_argument("mix", choices=FILE_TYPES)
    parser.add_argument("output")
    args = parser.parse_args()

    types = planned_types(args.quantize, args.source, args.mix)
    write_model(args.tools, args.shape, FILE_TYPES[args.mix], types.__getitem__, args.output)


if __name__ == "__main__":
    main()
