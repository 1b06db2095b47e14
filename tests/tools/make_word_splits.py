"""Writes tests/data/word_splits.json: how the `tokenizers` package cuts a text by each pattern."""

import json
from pathlib import Path

from tokenizers import Regex, pre_tokenizers

TEXT = (
    "He'LL say HTTPServer's camelCase 1234567 items!?\r\n\n  path/to//\n(x)y e\u0301te\u0301 "
    "中文かな한글 ²½ \u180e\u180e x\u00a0\u00a0y\t😀 two words  \n  "
)
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
BLANKS = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = CONTRACTION + "|" + LEAD + r"\p{L}+|\p{N}{1,3}|" + SYMBOLS + r"[\r\n]*" + BLANKS


def cased(suffix: str, digits: str) -> str:
    words = f"{LEAD}{UPPER}*{LOWER}+{suffix}|{LEAD}{UPPER}+{LOWER}*{suffix}"
    return rf"{words}|{digits}|{SYMBOLS}[\r\n/]*{BLANKS}"


EXAONE_MOE = (
    CONTRACTION + "|" + LEAD + r"(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+|\p{N}|" + SYMBOLS
) + r"[\r\n/]?|\s*[\r\n]|\s+(?!\S)|\s+"
DEEPSEEK3 = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    (
        "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?"
        "[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
    ),
]
CASES = [
    ("llama-bpe", True, [LLAMA3]),
    ("qwen2", False, [LLAMA3.replace("{1,3}", "")]),
    ("gpt-4o", True, [cased(CONTRACTION + "?", r"\p{N}{1,3}")]),
    ("tekken", True, [cased("", r"\p{N}")]),
    ("exaone-moe", False, [EXAONE_MOE]),
    ("deepseek-v3", False, DEEPSEEK3),
]


def main() -> None:
    lines = []
    for name, ignore_merges, patterns in CASES:
        steps = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
        words = [word for word, _ in pre_tokenizers.Sequence(steps).pre_tokenize_str(TEXT)]
        case = {"name": name, "ignore_merges": ignore_merges, "patterns": patterns, "words": words}
        lines.append(json.dumps(case))
    path = Path(__file__).parent.parent / "data" / "word_splits.json"
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
