"""Checks ingot-tokenize against llama.cpp's tokenizer vectors, in both directions.

usage: vocabulary_vectors.py INGOT_TOKENIZE VOCABULARY.gguf TEXTS.inp IDS.out
"""

import json
import subprocess
import sys
from pathlib import Path

SEPARATOR = b"\n__ggml_vocab_test__\n"


def main(program: str, vocabulary: str, texts_path: str, ids_path: str) -> int:
    def run(flags: list[str], data: bytes) -> bytes:
        command = [program, vocabulary, "--no-bos", *flags]
        return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout

    texts = Path(texts_path).read_bytes().removesuffix(SEPARATOR).split(SEPARATOR)
    lines = Path(ids_path).read_text().splitlines()
    failures = 0
    for text, line in zip(texts, lines, strict=True):
        expected = [int(word) for word in line.split()]
        found = json.loads(run(["--ids", "--no-parse-special"], text))
        decoded = run(["--decode"], line.encode())
        if found != expected or decoded != text:
            print(f"{text!r}: {found}, not {expected}; decoded as {decoded!r}")
            failures += 1
    print(f"{Path(vocabulary).name}: {len(texts) - failures} of {len(texts)} match")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
