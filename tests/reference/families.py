"""Compares each family's seeded model among transformers, llama.cpp and ingot.

    families.py BUILD LLAMA_CPP [NAME...]

LLAMA_CPP is a source tree with its programs in build/bin. Each line gives:

    llama.cpp  its largest error in log-probability on ingot-convert's file, against transformers
    ingot      the relative error of ingot's logits on that file
    theirs     the same, on the file from llama.cpp's converter
    fused      the same, with that converter merging q, k and v, and the experts' gate and up
    joint      the same, on a deepseek2 file in the older form with one kv_b tensor
               (and llama.cpp-joint, as the first on that file)
    lora       as the first, but between llama.cpp and ingot with a seeded adapter
    tensors    the names whose type, shape or values differ between the two converters
"""

import logging
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD, LLAMA = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
TESTS = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(TESTS / "tools"), str(LLAMA), str(LLAMA / "gguf-py")]

import conversion
import family_configs
import gguf
import gguf_model
import make_family
import model_variants
import numpy as np
import torch
import transformers
from compare_family import TOLERANCE, relative_error
from record_families import transformers_logits

CONTEXT = 256
LLAMA_TOLERANCE = 0.02  # its GELU goes through F16, and its file holds 16-bit codes
LLAMA_DIFFERS = {
    "mistral": "it ignores the window",
    "ministral": "it ignores the window",
    "phi3-window": "it ignores the window",
    "deepseek2-v2": "it ranks a group by its best two experts, not its best one",
    "gpt-oss-mxfp4": "it always truncates YaRN's ramp, and rounds activations to 8 bits",
}
WITH_LORA = ("llama", "phi3", "qwen3", "gemma2")
THEIR_FILE_DIFFERS = {
    "mistral": "it has no window",
    "ministral": "it has no window",
    "qwen3": "its key for attention_factor is unread",
}


def run(*command):
    subprocess.run([str(word) for word in command], check=True, capture_output=True)


def llama_log_probabilities(model, folder, *more):
    """The tokens of one chunk of text, and what llama-perplexity saves of its second half."""
    saved = folder / "saved.kld"
    options = f"-c {CONTEXT} -b {CONTEXT} --chunks 1 -t 1 -ctk f32 -ctv f32 -fa off --no-warmup"
    files = ["-m", model, "-f", TESTS / "data/toy.txt", "--kl-divergence-base", saved]
    run(LLAMA / "build/bin/llama-perplexity", *files, *options.split(), *more)
    words = np.fromfile(saved, "<i4", offset=20)
    rows = words[CONTEXT:].reshape(CONTEXT // 2 - 1, -1)
    scale, lowest = rows[:, :1].view("<f4"), rows[:, 1:2].view("<f4")
    return words[:CONTEXT].tolist(), rows[:, 2:].view("<u2") * scale + lowest


def log_probability_error(found, logits):
    expected = torch.tensor(logits[CONTEXT // 2 : -1]).log_softmax(-1).numpy()
    above_floor = expected > expected.max(-1, keepdims=True) - 15
    return np.abs(found - expected)[above_floor].max()


def ingot_logits(model, folder, *more):
    options = ["--device", "ref", "-ctk", "f32", "-ctv", "f32", *more]
    run(BUILD / "tools/logits", model, folder / "tokens.txt", folder / "out.f32", *options)
    return np.fromfile(folder / "out.f32", "<f4").reshape(CONTEXT, -1)


def convert_with_llama(family, folder, output, **options):
    """Without the tokenizer, which that converter accepts only if it knows its hash."""
    converter = conversion.get_model_class(family.architecture)
    converter.set_vocab = lambda self: (
        self.gguf_writer.add_tokenizer_model("none"),
        self.gguf_writer.add_vocab_size(make_family.VOCABULARY),
    )
    converter.no_mtp = True
    if gguf.MODEL_TENSOR.FFN_GATE_UP_EXP not in gguf.MODEL_TENSORS[converter.model_arch]:
        options.pop("fuse_gate_up_exps", None)
    converter(folder, gguf.LlamaFileType.ALL_F32, output, eager=True, **options).write()


def differing_tensors(ours, theirs):
    a, b = ({t.name: t.data for t in gguf.GGUFReader(path).tensors} for path in (ours, theirs))
    shared = a.keys() & b.keys()
    differing = {n for n in shared if a[n].shape != b[n].shape or not np.allclose(a[n], b[n])}
    return sorted(
        {
            name.split(".", 2)[-1] if name.startswith("blk") else name
            for name in differing | (a.keys() ^ b.keys())
        }
    )


def lora_error(ours, folder):
    """llama.cpp and ingot, given one adapter."""
    adapter = folder / "adapter.gguf"
    model_variants.make_adapter(gguf_model.read(ours))[0].write(adapter)
    _, expected = llama_log_probabilities(ours, folder, "--lora", adapter)
    return log_probability_error(expected, ingot_logits(ours, folder, "--lora", adapter))


def compare(name, family, folder):
    kinds = ("ours", "theirs", "fused", "joint")
    ours, theirs, fused, joint = (folder / f"{kind}.gguf" for kind in kinds)
    make_family.make(make_family.FAMILIES / name, folder)
    run(BUILD / "bin/ingot-convert", folder, ours, "--outtype", "f32")
    convert_with_llama(family, folder, theirs)
    convert_with_llama(family, folder, fused, fuse_qkv=True, fuse_gate_up_exps=True)
    tokens, found = llama_log_probabilities(ours, folder)
    (folder / "tokens.txt").write_text(f"{tokens}\n")
    logits = transformers_logits(family, folder, tokens)
    llama_error = log_probability_error(found, logits)
    print(f"{name:16} llama.cpp {llama_error:.1e}", end=" ")
    ok = llama_error <= LLAMA_TOLERANCE or name in LLAMA_DIFFERS
    files = {"ingot": ours, "theirs": theirs, "fused": fused}
    if name.startswith("deepseek2"):
        model_variants.join_kv_b(gguf_model.read(ours)).write(joint)
        files["joint"] = joint
        error = log_probability_error(llama_log_probabilities(joint, folder)[1], logits)
        ok &= error <= LLAMA_TOLERANCE or name in LLAMA_DIFFERS
        print(f"llama.cpp-joint {error:.1e}", end=" ")
    if name in WITH_LORA:
        error = lora_error(ours, folder)
        ok &= error <= LLAMA_TOLERANCE
        print(f"lora {error:.1e}", end=" ")
    print("tensors", *differing_tensors(ours, theirs) or ["same"], end=" ")
    for label, path in files.items():
        error = relative_error(ingot_logits(path, folder), logits)
        ok &= error <= TOLERANCE or (label in ("theirs", "fused") and name in THEIR_FILE_DIFFERS)
        print(f"{label} {error:.1e}", end=" ")
    print(
        "ok" if ok else "FAIL",
        f"(llama.cpp: {LLAMA_DIFFERS[name]})" if name in LLAMA_DIFFERS else "",
    )
    return ok


def main():
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    families, failures = family_configs.families(wide=False), 0
    for name in sys.argv[3:] or [name for name in families if not families[name].alibi]:
        with tempfile.TemporaryDirectory() as folder:
            try:
                failures += not compare(name, families[name], Path(folder))
            except subprocess.CalledProcessError as failure:
                print(name, "FAIL", failure.cmd[0], failure.stderr.decode()[-300:])
                failures += 1
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
