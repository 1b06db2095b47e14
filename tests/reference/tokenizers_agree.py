"""Compares ingot-tokenize with the `tokenizers` package, on a whole text and on seeded noise.

usage: tokenizers_agree.py INGOT_TOKENIZE MODEL.gguf tokenizer.json TEXT[.gz]
"""

import gzip
import json
import random
import subprocess
import sys
from pathlib import Path

from tokenizers import Tokenizer

FRAGMENTS = [
    *" \n\r\t'.,!-_/0123456789aAzZéßſİ中あカ한ع😀²½\x04\x1c\x85",
    *"\u00a0\u0301\u180e\u200b\u2028\u2581\u3000\ufeff",
    *["  ", "\r\n", "'s", "'LL", " the", "Hello", "<|endoftext|>", "<|im_start|>", "<|"],
]


def main(program: str, model: str, reference: str, text_path: str) -> int:
    data = Path(text_path).read_bytes()
    texts = {
        "text": (gzip.decompress(data) if text_path.endswith(".gz") else data).decode(),
        "noise": "".join(random.Random(1).choices(FRAGMENTS, k=100_000)),
    }
    tokenizer = Tokenizer.from_file(reference)
    status = 0
    for name, text in texts.items():
        expected = tokenizer.encode(text, add_special_tokens=False).ids
        command = [program, model, "--ids", "--no-bos", "-q"]
        output = subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True)
        found = json.loads(output.stdout)
        if found == expected:
            print(f"{name}: all {len(found)} ids match")
            continue
        at = next(i for i in range(len(found) + 1) if found[i : i + 1] != expected[i : i + 1])
        near = tokenizer.decode(expected[max(at - 3, 0) : at + 3], skip_special_tokens=False)
        print(f"{name}: id {at} differs, near {near!r}")
        status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
