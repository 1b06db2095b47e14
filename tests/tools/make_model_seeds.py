"""Writes the seeds of tests/fuzz/model.c and lora.c: headers of narrow models, made narrower still.

    make_model_seeds.py FOLDER

FOLDER holds the files of make_models.py.
"""

import re
import sys
from pathlib import Path

import gguf_model
import model_variants
import numpy as np
from gguf_model import Model

SEEDS = Path(__file__).resolve().parent.parent / "fuzz/cases/model"
NAMES = "deepseek2-v3 exaone-moe gemma2 gemma4-moe gemma4-shared gpt-oss gpt2 jamba phi3 qwen35moe"


def narrowed(size: int) -> int:
    return size if size % 32 else size // 8


def shrink(source: Model) -> Model:
    model = Model({"general.architecture": source.keys["general.architecture"]})
    for key, (kind, value) in source.keys.items():
        if re.search("length|size|rank|dimension_count", key) and key.startswith(
            model.architecture
        ):
            is_list = kind == gguf_model.ARRAY
            value = (value[0], [*map(narrowed, value[1])]) if is_list else narrowed(value)
        if key == "qwen35moe.rope.dimension_count":
            value //= 8
        if key.startswith(model.architecture):
            model.keys[key] = kind, 3 if key.endswith("sliding_window") else value
    for name, data in source.tensors.items():
        shape = [size // 8 if name.startswith("rope") else narrowed(size) for size in data.shape]
        model.tensors[name] = np.zeros(shape)
    return model


def main() -> None:
    SEEDS.mkdir(exist_ok=True)
    models = {name: gguf_model.read(Path(sys.argv[1]) / f"{name}.gguf") for name in NAMES.split()}
    models["deepseek2-joint"] = model_variants.join_kv_b(models["deepseek2-v3"])
    models["qwen35moe"] = model_variants.merge_projections(models["qwen35moe"])
    for name, model in models.items():
        (SEEDS / name).write_bytes(shrink(model).header())
    for name in ("gpt2", "phi3", "qwen35moe"):
        adapter = model_variants.make_adapter(shrink(models[name]))[0]
        (SEEDS.parent / "lora" / name).write_bytes(adapter.header())


if __name__ == "__main__":
    main()
