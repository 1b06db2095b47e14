#!/usr/bin/env bats
# Runs the recipes of ingot-recipes(7) as they are printed there.

load run

PAGE=$ROOT/man/ingot-recipes.7

setup() {
    common_setup
    # Wrappers keep the recipes to one CPU thread.
    mkdir bin
    for program in ingot-run ingot-perplexity; do
        printf '#!/bin/sh\nexec "%s" "$@" --device cpu -t 1\n' "$BUILD_DIR/bin/$program" >"bin/$program"
        chmod +x "bin/$program"
    done
    export PATH=$PWD/bin:$PATH MODEL=$TOY HOME=$PWD
    head -n 2 "$ROOT/tests/data/toy.txt" >notes.txt
    printf '%s\n' 'Ruth, 30, liked it.' 'Boaz did "not".' 'Naomi wept.' >reviews.txt
    prompts 5 >prompts.jsonl
}

# Runs the recipe under this heading, which must say nothing on standard error.
recipe() {
    sed -n "/^\\.Ss $1\$/,/^\\.Ed/p" "$PAGE" |
        sed -e '1,/^\.Bd/d' -e '$d' -e "s/\\\\(aq/'/g" -e 's/\\e/\\/g' >recipe.sh
    [ -s recipe.sh ]
    bash -eo pipefail recipe.sh </dev/null >out 2>errors || { cat errors && false; }
    cat errors out
    [ ! -s errors ]
}

whole_batch() { toy --batch prompts.jsonl -n 20; }

@test "every recipe has a test" {
    diff <(sed -n 's/^\.Ss //p' "$PAGE") <(sed -n "s/^ *recipe '\(.*\)'\$/\1/p" "$BATS_TEST_FILENAME")
}

@test "recipes for one prompt" {
    recipe 'Filter a text'
    grep -q '[a-z]' out
    recipe 'Branch on an answer'
    grep -qxE 'flagged|passed' out
}

@test "recipes for lines" {
    recipe 'Label each line'
    [ "$(grep -cP '^(good|bad)\t' out)" -eq 3 ]
    cut -f 2 out | cmp - reviews.txt
    recipe 'Extract fields to CSV'
    "$PYTHON" -c 'import csv; rows = list(csv.reader(open("out", newline="")))
assert len(rows) == 3 and all(len(name) <= 20 and 0 <= int(age) <= 120 for name, age in rows)'
}

@test "recipes for several completions" {
    recipe 'Take a vote'
    grep -qxE ' *[2-9] [1-5]' out
    recipe 'Keep the likeliest of several'
    grep -q '[a-z]' out
}

@test "recipes for batches" {
    recipe 'Run many files as one batch'
    [ "$(cut -f 1 out)" = $'notes.txt\nreviews.txt' ]
    echo '{"id": "bad"}' >>prompts.jsonl
    sed -i 's/ "\$@" / "$@" -q /' bin/ingot-run
    recipe 'Survive interruptions'
    grep -q '^bad: line 6: ' out
    whole_batch | cmp - answers.jsonl
}

@test "recipes that keep work" {
    recipe 'Keep a model loaded'
    [ "$(grep -c '? .' out)" -eq 2 ]
    recipe 'Ask about one document many times'
    toy -f notes.txt -n 1 --json --prompt-cache notes.cache | jq -e '.timings.cache_n > 100'
}

@test "the recipes for GNU parallel" {
    command -v parallel >/dev/null || skip "no GNU parallel"
    recipe 'Shard with GNU parallel'
    whole_batch | cmp - answers.jsonl
    recipe 'Measure perplexity with GNU parallel'
    ingot-perplexity "$TOY" -f notes.txt -c 32 | cmp - out
}

@test "the recipes for Open MPI" {
    need_open_mpi
    recipe 'Shard with Open MPI or Slurm'
    whole_batch | cmp - answers.jsonl
    recipe 'Measure perplexity with Open MPI'
    ingot-perplexity "$TOY" -f notes.txt -c 32 | cmp - out
}
