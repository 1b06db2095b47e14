"""Compares each family's seeded model among transformers, llama.cpp and ingot.

    families.py BUILD LLAMA_CPP [NAME...]

LLAMA_CPP is a source tree with its programs in build/bin. Each line gives:

    llama.cpp  its largest error in log-probability on ingot-convert's file, against transformers
    ingot      the relative error of ingot's logits on that file
    theirs     the same, on the file from llama.cpp's converter
    joint      the same, on a deepseek2 file in the older form with one kv_b tensor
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
import make_family
import numpy as np
import torch
import transformers
from compare_family import TOLERANCE, relative_error
from record_families import transformers_logits

CONTEXT = 256
LLAMA_TOLERANCE = 0.02  # its GELU goes through F16, and its file holds 16-bit codes
LLAMA_DIFFERS = {
    "mistral": "it ignores the window",
    "phi3-window": "it ignores the window",
    "deepseek2-v2": "it ranks a group by its best two experts, not its best one",
    "gpt-oss-mxfp4": "it always truncates YaRN's ramp, and rounds activations to 8 bits",
}
THEIR_FILE_DIFFERS = {
    "mistral": "it has no window",
    "qwen3": "its key for attention_factor is unread",
}


def run(*command):
    subprocess.run([str(word) for word in command], check=True, capture_output=True)


def llama_log_probabilities(model, folder):
    """The tokens of one chunk of text, and what llama-perplexity saves of its second half."""
    saved = folder / "saved.kld"
    options = f"-c {CONTEXT} -b {CONTEXT} --chunks 1 -t 1 -ctk f32 -ctv f32 -fa off --no-warmup"
    files = ["-m", model, "-f", TESTS / "data/toy.txt", "--kl-divergence-base", saved]
    run(LLAMA / "build/bin/llama-perplexity", *files, *options.split())
    words = np.fromfile(saved, "<i4", offset=20)
    rows = words[CONTEXT:].reshape(CONTEXT // 2 - 1, -1)
    scale, lowest = rows[:, :1].view("<f4"), rows[:, 1:2].view("<f4")
    return words[:CONTEXT].tolist(), rows[:, 2:].view("<u2") * scale + lowest


def ingot_error(model, folder, expected):
    options = ["--device", "ref", "-ctk", "f32", "-ctv", "f32"]
    run(BUILD / "tools/logits", model, folder / "tokens.txt", folder / "out.f32", *options)
    found = np.fromfile(folder / "out.f32", "<f4").reshape(CONTEXT, -1)
    return relative_error(found, expected[:, : found.shape[1]])


def convert_with_llama(family, folder, output):
    """Without the tokenizer, which that converter accepts only if it knows its hash."""
    converter = conversion.get_model_class(family.architecture)
    converter.set_vocab = lambda self: (
        self.gguf_writer.add_tokenizer_model("none"),
        self.gguf_writer.add_vocab_size(make_family.VOCABULARY),
    )
    converter.no_mtp = True
    converter(folder, gguf.LlamaFileType.ALL_F32, output, eager=True).write()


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


def join_kv_b(source, output):
    reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(output, "deepseek2")
    keys = {k: f for k, f in reader.fields.items() if k.startswith(("deepseek2.", "tokenizer."))}
    attention = "deepseek2.attention."
    for name in ("key_length", "value_length"):
        keys[attention + name] = keys.pop(f"{attention}{name}_mla")
    keys[attention + "head_count_kv"] = keys[attention + "head_count"]
    for key, field in keys.items():
        writer.add_key_value(key, field.contents(), *field.types)
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    for name in [name for name in tensors if "attn_k_b" in name]:
        parts = tensors.pop(name).transpose(0, 2, 1), tensors.pop(name.replace("_k_b", "_v_b"))
        joint = np.concatenate(parts, axis=1)
        tensors[name.replace("_k_b", "_kv_b")] = joint.reshape(-1, joint.shape[-1])
    for name, data in tensors.items():
        writer.add_tensor(name, data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def compare(name, family, folder):
    ours, theirs, joint = (folder / f"{kind}.gguf" for kind in ("ours", "theirs", "joint"))
    make_family.make(make_family.FAMILIES / name, folder)
    run(BUILD / "bin/ingot-convert", folder, ours, "--outtype", "f32")
    convert_with_llama(family, folder, theirs)
    tokens, found = llama_log_probabilities(ours, folder)
    (folder / "tokens.txt").write_text(f"{tokens}\n")
    logits = transformers_logits(family, folder, tokens)
    expected = torch.tensor(logits[CONTEXT // 2 : -1]).log_softmax(-1).numpy()
    above_floor = expected > expected.max(-1, keepdims=True) - 15
    llama_error = np.abs(found - expected)[above_floor].max()
    print(f"{name:16} llama.cpp {llama_error:.1e}", end=" ")
    ok = llama_error <= LLAMA_TOLERANCE or name in LLAMA_DIFFERS
    files = {"ingot": ours, "theirs": theirs}
    if name.startswith("deepseek2"):
        join_kv_b(ours, joint)
        files["joint"] = joint
    print("tensors", *differing_tensors(ours, theirs) or ["same"], end=" ")
    for label, path in files.items():
        error = ingot_error(path, folder, logits)
        ok &= error <= TOLERANCE or (label == "theirs" and name in THEIR_FILE_DIFFERS)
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
    for name in sys.argv[3:] or families:
        with tempfile.TemporaryDirectory() as folder:
            try:
                failures += not compare(name, families[name], Path(folder))
            except subprocess.CalledProcessError as failure:
                print(name, "FAIL", failure.cmd[0], failure.stderr.decode()[-300:])
                failures += 1
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
