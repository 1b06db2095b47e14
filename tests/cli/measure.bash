# shellcheck shell=bash
# For the tests of ingot-bench and ingot-perplexity.

# holds FILE EXPRESSION: a Python expression over `rows`, the file's JSON lines, and `row`, the last.
holds() {
    "$PYTHON" -c 'import json, math, sys
rows = [json.loads(line) for line in open(sys.argv[1])]
row = rows[-1]
assert eval("(" + sys.argv[2] + ")"), rows' "$@"
}

# altered_toy NAME EXPRESSION: a copy of the toy model, whose bytes are `data`, after a change.
altered_toy() {
    "$PYTHON" -c 'import sys
data = open(sys.argv[1], "rb").read()
open(sys.argv[2], "wb").write(eval(sys.argv[3]))' "$TOY" "$@"
}

toy_with_nan() { altered_toy "$1" 'data[:-4096] + b"\xff" * 4096'; }
toy_without_tokenizer() { altered_toy "$1" 'data.replace(b"tokenizer.ggml.", b"tokenizer.none.")'; }
