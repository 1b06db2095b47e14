"""Records tests/data/families and tests/data/shapes from transformers.

    record_families.py [NAME...]

For each model of family_configs.py it writes config.json and the names and shapes under which
transformers saves the tensors. It then has transformers load the folder that make_family.py makes
from these, and keeps a part of the logits.
"""

import copy
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import family_configs
import make_family
import numpy as np
import torch
import transformers
from family_configs import Family
from safetensors.torch import load_file, save_file
from transformers.core_model_loading import revert_weight_conversion
from transformers.integrations.mxfp4 import convert_moe_packed_tensors
from transformers.models.bloom.modeling_bloom import build_alibi_tensor

# Mean and deviation by name, for all but matrices.
VECTORS = [
    (r"_blocks$", 128, 73.9),
    (r"_scales$", 122, 0.8),
    (r"A_log$|dt_bias$|dt_proj\.bias$", -1.5, 1),
    (r"sinks$", 2, 1),
    (r"correction_bias$", 0, 0.1),
    (r"bias$", 0, 0.2),
    (r"conv1d\.weight$", 0, 0.5),
    (r"layer_scalar$|scale$|\.D$", 1, 0.2),
]


def norm_mean(name: str, kind: str) -> float:
    """Query norms are set so that attention is sharp, and those on a deep residual stream low."""
    mean = 1.0
    if name.endswith("q_norm.weight"):
        mean = 0.3 if kind.startswith("gemma4") else 1.8
    elif kind == "exaone4" and "post_" in name:
        mean = 0.2
    adds_one = kind.startswith(("gemma2", "gemma3", "qwen3_5")) and "linear_attn" not in name
    return mean - adds_one


def distribution(name: str, shape: list[int], config: dict[str, Any]) -> tuple[float, float]:
    kind = config["model_type"]
    for pattern, mean, deviation in VECTORS:
        if re.search(pattern, name):
            return mean, deviation
    if len(shape) == 1:
        mean = norm_mean(name, kind)
        return mean, 0.05 if 0 < mean < 0.5 else 0.2
    transposed = re.search(r"\.c_(attn|proj|fc)", name) or (kind == "gpt_oss" and "experts" in name)
    gain = 1.0
    if re.search(r"[qk]_proj|q_b_proj|c_attn", name):
        gain = 1.0 if kind.startswith("deepseek") else 1.5
    elif re.search(r"embed|wte|wpe|router|\.gate\.", name):
        gain = 2.0 if re.search(r"gemma|gpt2|mamba", kind) or "embed" not in name else 8.0
    elif kind == "gpt_oss" and "experts" in name:
        gain = 4.0 if "gate_up" in name else 0.2  # far enough to meet the clamp
    elif re.search(r"o_proj|down_proj", name) and config["num_hidden_layers"] > 8:
        gain = 0.3
    return 0, gain / shape[-2 if transposed else -1] ** 0.5


def full_config(family: Family) -> dict[str, Any]:
    config = family.wrapper | {"text_config": family.config} if family.wrapper else family.config
    return copy.deepcopy({"architectures": [family.architecture]} | config)


def saved_tensors(family: Family, model: Any) -> dict[str, tuple[str, list[int]]]:
    state = {k: v for k, v in model.state_dict().items() if k not in model.all_tied_weights_keys}
    if not family.stacked:
        state = revert_weight_conversion(model, state)
    tensors = {name: (family.type, list(value.shape)) for name, value in state.items()}
    if "quantization_config" in family.config:
        for name in [name for name in tensors if name.endswith("_proj")]:
            experts, inputs, outputs = tensors.pop(name)[1]
            tensors[f"{name}_blocks"] = ("U8", [experts, outputs, inputs // 32, 16])
            tensors[f"{name}_scales"] = ("U8", [experts, outputs, inputs // 32])
    return tensors | {name: (family.type, [8]) for name in family.unused}


def manifest(family: Family, model: Any) -> str:
    groups: dict[tuple[str, str], tuple[set[int], set[int]]] = {}
    for name, (kind, shape) in saved_tensors(family, model).items():
        numbers = [int(number) for number in re.findall(r"\.(\d+)\.", name)] + [0, 0]
        pattern = re.sub(r"\.\d+\.", ".{E}.", re.sub(r"\.\d+\.", ".{L}.", name, count=1))
        mean, deviation = distribution(name, shape, family.config)
        contents = f"{kind} {'x'.join(map(str, shape))} {mean:.3g} {deviation:.3g}"
        layers, experts = groups.setdefault((pattern, contents), (set(), set()))
        layers.add(numbers[0])
        experts.add(numbers[1])
    lines = [
        f"{pattern} {','.join(map(str, sorted(layers)))} {len(experts)} {contents}\n"
        for (pattern, contents), (layers, experts) in sorted(groups.items())
    ]
    return "".join([f"{make_family.VERSION_LINE}\n", *lines])


def describe(family: Family, folder: Path) -> None:
    config = transformers.AutoConfig.for_model(**full_config(family))
    with torch.device("meta"):
        model = getattr(transformers, family.architecture)(config)
    folder.mkdir(parents=True, exist_ok=True)
    settings = json.loads(config.to_json_string()) if family.modern else full_config(family)
    (folder / "config.json").write_text(json.dumps(settings) + "\n")
    (folder / "tensors.txt").write_text(manifest(family, model))


def unpack_mxfp4(folder: Path) -> None:
    """transformers runs packed experts only on a GPU, so expand them with its own function."""
    config = json.loads((folder / "config.json").read_text())
    if config.pop("quantization_config", None):
        state = load_file(folder / "model.safetensors")
        for name in [name[: -len("_blocks")] for name in state if name.endswith("_blocks")]:
            blocks, scales = state.pop(f"{name}_blocks"), state.pop(f"{name}_scales")
            state[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
        save_file(state, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(config))


def alibi_mask(heads: int, length: int) -> torch.Tensor:
    """BLOOM's bias, with the causal mask."""
    bias = build_alibi_tensor(torch.ones(1, length), heads, torch.float32)
    return (bias + torch.full((length, length), -torch.inf).triu(1))[None]


def transformers_logits(family: Family, folder: Path, tokens: list[int]) -> np.ndarray:
    unpack_mxfp4(folder)
    model, report = getattr(transformers, family.architecture).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    if report["missing_keys"] or set(report["unexpected_keys"]) - set(family.unused):
        raise SystemExit(f"{family.architecture}: {report}")
    mask = alibi_mask(family.config["n_head"], len(tokens)) if family.alibi else None
    with torch.no_grad():
        return model(torch.tensor([tokens]), attention_mask=mask, use_cache=False).logits[0].numpy()


def record(family: Family, description: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        make_family.make(description, Path(folder))
        logits = transformers_logits(family, Path(folder), make_family.tokens())
    make_family.kept_logits(logits).astype("<f4").tofile(description / "logits.f32")
    print(f"{description.name}: logits of deviation {logits.std():.2f}", flush=True)


def main() -> None:
    transformers.logging.disable_progress_bar()
    small, wide = family_configs.families(False), family_configs.families(True)
    shapes = family_configs.shapes()
    for name in sys.argv[1:] or [*small, *shapes]:
        if name in shapes:
            describe(shapes[name], make_family.FAMILIES.parent / "shapes" / name)
            continue
        describe(small[name], make_family.FAMILIES / name)
        describe(wide[name], make_family.FAMILIES / name / "wide")
        record(small[name], make_family.FAMILIES / name)


if __name__ == "__main__":
    main()
