"""Teaches shape_model.py the types that it lacks, as valid random blocks."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType

import numpy as np

# name: (type id, weights in a block, its bytes, offset of its unit, deviation if that is 1)
TYPES = {
    "q4_1": (3, 32, 20, 0, 5),
    "q5_0": (6, 32, 22, 0, 9),
    "q2_k": (10, 256, 84, 80, 10),
    "q3_k": (11, 256, 110, 108, 43),
    "q5_k": (13, 256, 176, 0, 337),
    "iq2_xxs": (16, 256, 66, 0, 51),
    "iq3_xxs": (18, 256, 98, 0, 150),
    "iq1_s": (19, 256, 50, 0, 7),
    "iq4_nl": (20, 32, 18, 0, 68),
    "iq3_s": (21, 256, 110, 0, 110),
    "iq2_s": (22, 256, 82, 0, 51),
    "iq4_xs": (23, 256, 136, 0, 1260),
    "tq1_0": (34, 256, 54, 52, 1),
    "mxfp4": (39, 32, 17, 0, 6),
    "q1_0": (41, 128, 18, 0, 1),
}


def random_blocks(kind: str, std: float, rng: np.random.Generator) -> np.ndarray:
    _, weights, size, unit_at, deviation = TYPES[kind]
    blocks = rng.integers(0, 256, ((1 << 25) // weights, size), np.uint8)
    if kind == "mxfp4":
        blocks[:, unit_at] = 128 + round(np.log2(std / deviation))
        return blocks
    units = rng.choice([-1.0, 1.0], (len(blocks), 1)) * std / deviation
    if kind == "q4_1":
        units = units * [1, -7.5]
    # Each minimum equals its scale, which centres the group.
    if kind == "q2_k":
        blocks[:, :16] = (blocks[:, :16] & 15) * 17
        units = abs(units) * [1, 1.5]
    if kind == "q5_k":
        blocks[:, 8:12] = blocks[:, 4:8]
        blocks[:, 12:16] = (blocks[:, 12:16] & 15) * 17
        units = abs(units) * [1, 15.5]
    blocks[:, unit_at : unit_at + 2 * units.shape[1]] = units.astype("<f2").view(np.uint8)
    return blocks


def load_maker(tools: str) -> ModuleType:
    """shape_model.py, from the folder `tools`, with the types above."""
    sys.path.insert(0, tools)
    maker = importlib.import_module("shape_model")
    maker.TYPES.update({name: entry[:3] for name, entry in TYPES.items()})
    own_pool = maker.block_pool
    vars(maker)["block_pool"] = lambda kind, *rest: (random_blocks if kind in TYPES else own_pool)(
        kind, *rest
    )
    return maker


def write_model(
    tools: str, shape_name: str, file_type: int, type_of: Callable[[str], str], output: str
) -> None:
    """`type_of` names each matrix's type."""
    maker = load_maker(tools)
    maker.FILE_TYPES["chosen"] = file_type
    shape = maker.SHAPES[shape_name]
    table = [
        (name, dims, kind if kind == "f32" else type_of(name))
        for name, dims, kind in maker.tensors(shape, "f16")
    ]
    with open(output, "wb") as out:
        maker.write_header(out, maker.metadata(shape_name, shape, "chosen"), table)
        maker.write_weights(out, table, np.random.default_rng(1))
