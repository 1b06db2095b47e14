"""Writes a seeded Hugging Face model folder from its description. Needs only numpy.

    make_family.py [--wide] [--shards N] NAME FOLDER

NAME is a folder of tests/data/families, or the path of one like it, as record_families.py writes
them. --wide takes the variant whose widths are multiples of 256. FOLDER also gets tokens.txt, the
ids that the recorded logits belong to.

After a version line, each line of tensors.txt is `NAME LAYERS EXPERTS TYPE SHAPE MEAN DEVIATION`.
{L} in a name stands for each of LAYERS, and {E} for each number below EXPERTS.
"""

import argparse
import json
import math
import shutil
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FAMILIES = Path(__file__).resolve().parent.parent / "data" / "families"
VERSION_LINE = "tensors 1"
VOCABULARY, TOKEN_COUNT, COLUMNS_KEPT = 288, 150, 8
ITEM_BYTES = {"F32": 4, "F16": 2, "BF16": 2, "U8": 1}
MARKERS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
MERGES = (
    "Ġ t,h e,Ġt he,i n,Ġ a,e r,o n,r e,a t,Ġ s,e n,Ġ w,i s,o u,Ġ o,e d,i t,a n,o r,e s"
    ",a l,a r,n d,Ġ b,Ġ f,Ġ h"
)
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class Tensor(NamedTuple):
    name: str
    type: str
    shape: list[int]
    mean: float
    deviation: float


def read_manifest(path: Path) -> Iterator[Tensor]:
    version, *lines = path.read_text().splitlines()
    if version != VERSION_LINE:
        raise SystemExit(f"{path}: does not start with '{VERSION_LINE}'")
    for line in lines:
        name, layers, experts, kind, sizes, mean, deviation = line.split()
        shape = [int(size) for size in sizes.split("x")]
        for layer in layers.split(","):
            for expert in range(int(experts)):
                full_name = name.format(L=layer, E=expert)
                yield Tensor(full_name, kind, shape, float(mean), float(deviation))


def hashes(name: str, start: int, count: int) -> np.ndarray:
    """MurmurHash3's finalizer over a counter: the same on every machine and numpy release."""
    x = np.arange(start, start + count, dtype=np.uint32) * np.uint32(0x9E3779B1)
    x += np.uint32(zlib.crc32(name.encode()))
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        x ^= x >> np.uint32(shift)
        x *= np.uint32(factor)
    return x


def tensor_bytes(tensor: Tensor) -> Iterator[bytes]:
    """Uniform values of the tensor's mean and deviation, in pieces."""
    total, piece = math.prod(tensor.shape), 1 << 16
    for start in range(0, total, piece):
        bits = hashes(tensor.name, start, min(piece, total - start)) >> 8
        unit = bits.astype("<f4") * np.float32(2**-24)  # numpy 1 would widen it for a plain 2**24
        values = (unit - 0.5) * np.float32(tensor.deviation * 12**0.5) + np.float32(tensor.mean)
        if tensor.type == "BF16":
            yield (values.view("<u4") >> 16).astype("<u2").tobytes()
        else:
            yield values.astype({"F32": "<f4", "F16": "<f2", "U8": "u1"}[tensor.type]).tobytes()


def write_safetensors(path: Path, tensors: list[Tensor]) -> None:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    end = 0
    for tensor in tensors:
        start, end = end, end + math.prod(tensor.shape) * ITEM_BYTES[tensor.type]
        entry = {"dtype": tensor.type, "shape": tensor.shape, "data_offsets": [start, end]}
        header[tensor.name] = entry
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for tensor in tensors:
            file.writelines(tensor_bytes(tensor))


def write_weights(folder: Path, tensors: list[Tensor], shards: int) -> None:
    if shards == 1:
        write_safetensors(folder / "model.safetensors", tensors)
        return
    places: dict[str, str] = {}
    for shard in range(shards):
        name = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        write_safetensors(folder / name, tensors[shard::shards])
        places |= {tensor.name: name for tensor in tensors[shard::shards]}
    index = {"metadata": {}, "weight_map": places}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def write_tokenizer(folder: Path) -> None:
    """Byte-level BPE with GPT-2's pattern. It has fewer tokens than the model has rows."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    pieces = [chr(code) for code in visible + list(range(256, 512 - len(visible)))]
    merges = MERGES.split(",")
    pieces += [merge.replace(" ", "") for merge in merges]
    vocabulary = {piece: index for index, piece in enumerate(MARKERS + pieces)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": vocabulary[marker], "content": marker, "special": True, **flags}
            for marker in MARKERS
        ],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
    }
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": MARKERS[0],
        "eos_token": MARKERS[2],
        "chat_template": TEMPLATE,
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def tokens() -> list[int]:
    return (hashes("tokens", 0, TOKEN_COUNT) % 256 + len(MARKERS)).tolist()


def kept_logits(logits: np.ndarray) -> np.ndarray:
    """The part that is recorded: a few columns of every position, other ones each time."""
    positions = np.arange(TOKEN_COUNT)[:, None]
    columns = (positions * 7 + np.arange(COLUMNS_KEPT) * 37) % VOCABULARY
    return logits.reshape(TOKEN_COUNT, VOCABULARY)[positions, columns]


def make(description: Path, folder: Path, shards: int = 1) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(description / "config.json", folder / "config.json")
    write_weights(folder, list(read_manifest(description / "tensors.txt")), shards)
    write_tokenizer(folder)
    (folder / "tokens.txt").write_text(f"{tokens()}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wide", action="store_true")
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("name")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    description = Path(options.name) if "/" in options.name else FAMILIES / options.name
    make(description / "wide" if options.wide else description, options.folder, options.shards)


if __name__ == "__main__":
    main()
