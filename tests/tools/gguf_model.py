"""Reads and writes GGUF files of F32 tensors, for tests that change a model. Needs only numpy."""

import io
import math
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

U32, F32, BOOL, STRING, ARRAY = 4, 6, 7, 8, 9
FORMATS = dict(zip([0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12], "BbHhIif?Qqd"))
ALIGNMENT = 32


def pack(kind: int, value: Any) -> bytes:
    if kind == STRING:
        return struct.pack("<Q", len(value.encode())) + bytes(value.encode())
    if kind == ARRAY:
        inner, items = value
        return struct.pack("<IQ", inner, len(items)) + b"".join(pack(inner, x) for x in items)
    return struct.pack("<" + FORMATS[kind], value)


def unpack(file: io.BytesIO, kind: int) -> Any:
    if kind == STRING:
        return file.read(int.from_bytes(file.read(8), "little")).decode()
    if kind == ARRAY:
        inner, count = struct.unpack("<IQ", file.read(12))
        return inner, [unpack(file, inner) for _ in range(count)]
    layout = struct.Struct("<" + FORMATS[kind])
    return layout.unpack(file.read(layout.size))[0]


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


@dataclass
class Model:
    keys: dict[str, tuple[int, Any]] = field(default_factory=dict)
    tensors: dict[str, np.ndarray] = field(default_factory=dict)  # slowest axis first
    encoded: dict[str, tuple[int, bytes]] = field(default_factory=dict)  # type and bytes to write

    @property
    def architecture(self) -> str:
        return str(self.keys["general.architecture"][1])

    def full_key(self, key: str) -> str:
        return key[1:] if key.startswith("/") else f"{self.architecture}.{key}"

    def get(self, key: str) -> Any:
        """A key omits the architecture's prefix, unless it starts with a slash."""
        return self.keys[self.full_key(key)][1]

    def set(self, key: str, value: bool | float | str) -> None:
        kinds = {bool: BOOL, int: U32, float: F32, str: STRING}
        self.keys[self.full_key(key)] = kinds[type(value)], value

    def copy(self) -> "Model":
        return Model(dict(self.keys), dict(self.tensors), dict(self.encoded))

    def stored(self, name: str) -> tuple[int, bytes]:
        return self.encoded.get(name) or (0, self.tensors[name].astype("<f4").tobytes())

    def header(self) -> bytes:
        parts = [b"GGUF", struct.pack("<IQQ", 3, len(self.tensors), len(self.keys))]
        for key, (kind, value) in self.keys.items():
            parts += [pack(STRING, key), pack(U32, kind), pack(kind, value)]
        offset = 0
        for name, data in self.tensors.items():
            layout = f"<I{data.ndim}QIQ"
            kind, stored = self.stored(name)
            parts += [
                pack(STRING, name),
                struct.pack(layout, data.ndim, *data.shape[::-1], kind, offset),
            ]
            offset += len(padded(stored))
        return padded(b"".join(parts))

    def write(self, path: Path) -> None:
        data = [padded(self.stored(name)[1]) for name in self.tensors]
        path.write_bytes(b"".join([self.header(), *data]))


def read(path: Path) -> Model:
    whole = path.read_bytes()
    file, model, places = io.BytesIO(whole), Model(), {}
    tensor_count, key_count = struct.unpack("<8xQQ", file.read(24))
    for _ in range(key_count):
        key, kind = unpack(file, STRING), unpack(file, U32)
        model.keys[key] = kind, unpack(file, kind)
    for _ in range(tensor_count):
        name, rank = unpack(file, STRING), unpack(file, U32)
        *shape, kind, offset = struct.unpack(f"<{rank}QIQ", file.read(8 * rank + 12))
        if kind:
            raise ValueError(f"{path}: {name} is not F32")
        places[name] = shape[::-1], offset
    start = file.tell() + -file.tell() % ALIGNMENT
    for name, (shape, offset) in places.items():
        data = np.frombuffer(whole, "<f4", math.prod(shape), start + offset)
        model.tensors[name] = data.reshape(shape)
    return model
