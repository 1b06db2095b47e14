# shellcheck shell=bash
# What the suites of ingot-run share.

load common

# The toy model on one CPU thread, where results are promised bit for bit.
toy() { ingot-run "$TOY" --device cpu -t 1 "$@"; }

# Runs a command that must exit with this code, and say only one line, which has this text.
refuses() {
    local code=$1 text=$2 actual=0
    shift 2
    "$@" >refused.out 2>refused.err || actual=$?
    cat refused.err
    [ "$actual" = "$code" ] && [ ! -s refused.out ] && [ "$(wc -l <refused.err)" = 1 ] &&
        grep -qF -- "$text" refused.err
}

# Writes this many records, of uneven lengths, from the toy's held-out text.
prompts() {
    head -n "$1" "$ROOT/tests/data/toy.txt" |
        jq -Rc '{id: "v\(input_line_number)", prompt: .[:60], max_tokens: (3 + length % 17)}'
}
