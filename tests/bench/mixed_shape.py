#!/usr/bin/env python3
"""Write a model of shape_model.py's in a mix that it lacks.

Each tensor gets the type that llama-quantize would give it, and valid random
blocks of that type. A real IQ2_M quantization would take hours, and speed does
not depend on the values.

    mixed_shape.py ../shared/tools llama-quantize llama3.2-1b f16.gguf IQ2_M out.gguf
"""

import argparse
import importlib
import re
import subprocess
import sys

import numpy as np

# name: (type id, bytes in a block of 256, offset of its F16 unit, deviation if that is 1)
TYPES = {
    "q3_k": (11, 110, 108, 43),
    "q5_k": (13, 176, 0, 337),
    "iq3_s": (21, 110, 0, 110),
    "iq2_s": (22, 82, 0, 51),
    "iq4_xs": (23, 136, 0, 1260),
}
FILE_TYPES = {"Q3_K_M": 12, "Q5_K_M": 17, "Q6_K": 18, "IQ2_M": 29, "IQ4_XS": 30}


def planned_types(quantize: str, source: str, mix: str) -> dict[str, str]:
    command = [quantize, "--dry-run", source, mix]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    found = re.findall(r"\] (\S+) +- \[.*-> .*\((\w+)\)", log)
    return {name: kind.lower() for name, kind in found}


def random_blocks(kind: str, std: float, rng: np.random.Generator) -> np.ndarray:
    _, size, unit_at, deviation = TYPES[kind]
    blocks = rng.integers(0, 256, (1 << 17, size), np.uint8)
    units = rng.choice([-1.0, 1.0], (len(blocks), 1)) * std / deviation
    if kind == "q5_k":  # each minimum equals its scale, which centres the group
        blocks[:, 8:12] = blocks[:, 4:8]
        blocks[:, 12:16] = (blocks[:, 12:16] & 15) * 17
        units = abs(units) * [1, 15.5]
    blocks[:, unit_at : unit_at + 2 * units.shape[1]] = units.astype("<f2").view(np.uint8)
    return blocks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tools", help="the folder of shape_model.py")
    parser.add_argument("quantize", help="llama.cpp's llama-quantize")
    parser.add_argument("shape")
    parser.add_argument("source", help="that shape in F16")
    parser.add_argument("mix", choices=FILE_TYPES)
    parser.add_argument("output")
    args = parser.parse_args()

    sys.path.insert(0, args.tools)
    maker = importlib.import_module("shape_model")
    maker.TYPES.update({name: (entry[0], 256, entry[1]) for name, entry in TYPES.items()})
    maker.FILE_TYPES.update(FILE_TYPES)
    own_pool = maker.block_pool
    pools = {
        "block_pool": lambda kind, *rest: (random_blocks if kind in TYPES else own_pool)(
            kind, *rest
        )
    }
    vars(maker).update(pools)

    shape, types = maker.SHAPES[args.shape], planned_types(args.quantize, args.source, args.mix)
    table = [
        (name, dims, kind if kind == "f32" else types[name])
        for name, dims, kind in maker.tensors(shape, "f16")
    ]
    with open(args.output, "wb") as out:
        maker.write_header(out, maker.metadata(args.shape, shape, args.mix), table)
        maker.write_weights(out, table, np.random.default_rng(1))


if __name__ == "__main__":
    main()
