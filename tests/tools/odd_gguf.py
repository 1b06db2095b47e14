"""Writes small sound and damaged GGUF files into the current folder, with no code of ingot's."""

import gzip
import struct
from pathlib import Path


def text(data: bytes) -> bytes:
    return struct.pack("<Q", len(data)) + data


def key(name: bytes, kind: int, value: bytes) -> bytes:
    return text(name) + struct.pack("<I", kind) + value


def tensor(name: bytes, width: int, offset: int = 0, kind: int = 0) -> bytes:
    return text(name) + struct.pack("<IQIQ", 1, width, kind, offset)


def gguf(
    keys: list[bytes],
    tensors: list[bytes],
    data: bytes = b"",
    version: int = 3,
    alignment: int = 32,
) -> bytes:
    header = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(keys))
    header += b"".join(keys + tensors)
    return header + bytes(-len(header) % alignment) + data


def weights(*values: float) -> bytes:
    return gguf([], [tensor(b"a.weight", len(values))], struct.pack(f"<{len(values)}f", *values))


def llama() -> bytes:
    """The smallest model that runs, as a seed for the fuzzer."""
    sizes = {b"block_count": 1, b"context_length": 8, b"embedding_length": 32}
    sizes |= {b"feed_forward_length": 32, b"attention.head_count": 1}
    keys = [key(b"llama." + name, 4, struct.pack("<I", n)) for name, n in sizes.items()]
    keys.append(key(b"llama.attention.layer_norm_rms_epsilon", 6, struct.pack("<f", 1e-5)))
    keys.append(key(b"general.architecture", 8, text(b"llama")))
    matrices = b"attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down".split()
    tensors, data = [], b""
    for name in [b"output_norm", b"blk.0.attn_norm", b"blk.0.ffn_norm"]:
        tensors.append(tensor(name + b".weight", 32, len(data)))
        data += struct.pack("<f", 1) * 32
    for name in [b"token_embd"] + [b"blk.0." + name for name in matrices]:
        tensors.append(text(name + b".weight") + struct.pack("<IQQIQ", 2, 32, 32, 2, len(data)))
        data += (struct.pack("<e", 0.01) + bytes(range(16))) * 32
    return gguf(keys, tensors, data)


def nested(depth: int) -> bytes:
    """A value of [[...[1, 2]...]]."""
    return struct.pack("<IQ", 9, 1) * (depth - 1) + struct.pack("<IQBB", 0, 2, 1, 2)


def counts(tensors: int, keys: int) -> bytes:
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


NAME = key(b"general.name", 8, text(b"a\x1b[2J\xff"))
NUMBERS = [key(b"i8", 1, b"\xfe"), key(b"u64", 10, b"\xff" * 8), key(b"f32", 6, b"\xcd\xcc\xcc=")]
SOUND = gguf([NAME, *NUMBERS], [tensor(b"a", 8)], struct.pack("<8f", *range(8)), version=2)
FILES = {
    "sound": SOUND,
    "llama": llama(),
    "threes": weights(*[3.0] * 128),
    "fours": weights(*[4.0] * 128),
    "nan": weights(1.0, float("nan"), float("inf")),
    "zero-tail": weights(*[1.0] * 32, *[0.0] * 96),
    "new-type": gguf([NAME], [tensor(b"a", 8, kind=200)], bytes(32)),
    "cut-data": SOUND[:-1],
    "cut-header": SOUND[:40],
    "empty": b"",
    "html": b"\n<!DOCTYPE html>",
    "lfs": b"version https://git-lfs.github.com/spec/v1\n",
    "safetensors": text(b"{}"),
    "gzip": gzip.compress(SOUND),
    "big-endian": gguf([], [], version=3 << 24),
    "v1": gguf([], [], version=1),
    "two-keys": gguf([NAME, NAME], []),
    "two-tensors": gguf([], [tensor(b"a", 8), tensor(b"a", 8, 32)], bytes(64)),
    "overlap": gguf([], [tensor(b"a", 16), tensor(b"b", 8, 32)], bytes(64)),
    "misaligned": gguf([], [tensor(b"a", 8, 4)], bytes(64)),
    "huge-tensor": gguf([], [tensor(b"a", 1 << 62)]),
    "huge-array": gguf([key(b"k", 9, struct.pack("<IQ", 10, 1 << 61))], []),
    "nested": gguf([key(b"deep", 9, nested(8)), NAME], []),
    "aligned-24": gguf(
        [key(b"general.alignment", 4, struct.pack("<I", 24))],
        [tensor(b"a", 1), tensor(b"b", 1, 24)],
        struct.pack("<f20xf", 3, 4),
        alignment=24,
    ),
    "aligned-32": gguf([], [tensor(b"a", 1), tensor(b"b", 1, 32)], struct.pack("<f28xf", 3, 4)),
    "bad-bool": gguf([key(b"k", 7, b"\2")], []),
    "huge-inner": gguf([key(b"k", 9, struct.pack("<IQ", 9, (1 << 16) + 1))], []),
    "huge-depth": gguf([key(b"k", 9, nested(9))], []),
    "huge-keys": counts(0, (1 << 14) + 1),
    "huge-count": counts((1 << 18) + 1, 0),
    "huge-name": gguf([key(b"k" * 1025, 0, b"\0")], []),
    "huge-string": gguf([key(b"k", 8, struct.pack("<Q", 1 << 28))], []),
    "huge-shards": gguf([key(b"split.count", 2, struct.pack("<H", 1001))], []),
    "part-block": gguf([], [tensor(b"a", 8, kind=2)], bytes(32)),
}

for name, contents in FILES.items():
    Path(f"{name}.gguf").write_bytes(contents)

# Two arrays of 128 MiB, in a sparse file.
with open("huge-header.gguf", "wb") as sparse:
    sparse.write(counts(0, 2) + key(b"k", 9, struct.pack("<IQ", 10, 1 << 24)))
    sparse.seek(8 << 24, 1)
    sparse.write(key(b"l", 9, struct.pack("<IQ", 10, 1 << 24)))
    sparse.truncate(1 << 29)
