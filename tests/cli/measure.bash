# shellcheck shell=bash
# For the tests of the programs that measure, inspect and fetch models.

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

# refuses MESSAGE COMMAND...: it exits with 1, and prints one line that holds the message.
refuses() {
    run -1 "${@:2}"
    # shellcheck disable=SC2154
    [[ $output == ingot-*"$1"* && ${#lines[@]} -eq 1 ]]
}

# For setup_file. The files of tests/tools/odd_gguf.py are then in $ODD.
make_odd_files() {
    export ODD=$BATS_FILE_TMPDIR
    (cd "$ODD" && "$PYTHON" "$ROOT/tests/tools/odd_gguf.py")
}

# on_terminal COMMAND...: prints what a terminal would be sent.
on_terminal() { "$PYTHON" -c 'import pty, sys; pty.spawn(sys.argv[1:])' "$@" </dev/null; }
