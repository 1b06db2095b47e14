"""Converts pretrained Hugging Face folders, and compares ingot with transformers and llama.cpp.

    pretrained.py BUILD LLAMA_CPP FOLDER...

For each it prints the relative error of F32 logits against transformers on the ref and cpu
devices, and whether llama.cpp continues a prompt from the converted file as ingot does.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

BUILD, LLAMA = Path(sys.argv[1]), Path(sys.argv[2])
TEXT = (Path(__file__).resolve().parent.parent / "data/toy.txt").read_text()
F32_CACHE = ["-ctk", "f32", "-ctv", "f32", "-t", "1", "-c", "256"]
GREEDY = ["-p", "The history of Rome began", "-n", "32", "--temp", "0", "-no-cnv", *F32_CACHE]


def run(*command):
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, capture_output=True, stdin=subprocess.DEVNULL).stdout


def compare(folder, work):
    model, ids, out = work / "model.gguf", work / "ids.txt", work / "out.f32"
    run(BUILD / "bin/ingot-convert", folder, model, "--outtype", "f32")
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(TEXT[:1000]).input_ids[:48]
    ids.write_text(f"{tokens}\n")
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = reference(torch.tensor([tokens])).logits.detach().numpy().ravel()
    ok = True
    for device in ("ref", "cpu"):
        run(BUILD / "tools/logits", model, ids, out, "--device", device, *F32_CACHE)
        error = np.abs(np.fromfile(out, "<f4") - expected).max() / np.abs(expected).max()
        print(f"{folder.name}: {device} logits {error:.1e}")
        ok &= error <= 1e-4
    ours = run(BUILD / "bin/ingot-run", "-m", model, *GREEDY).strip()
    completion = LLAMA / "build/bin/llama-completion"
    theirs = run(completion, "-m", model, *GREEDY, "--no-display-prompt", "-fa", "off").strip()
    print(f"{folder.name}: greedy text {ours}", "agrees" if ours == theirs else f"is not {theirs}")
    return ok and ours == theirs


def main():
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as work:
        results = [compare(Path(folder), Path(work)) for folder in sys.argv[3:]]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
