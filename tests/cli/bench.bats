load common
load measure

bench() { ingot-bench -q --device cpu -t 1 -r 2 --no-warmup "$@"; }

@test "lists and ranges give every test, and rates follow from times" {
    toy_without_tokenizer bare.gguf
    bench -m bare.gguf -p 2-4*2 -n 2 -pg 3,1 -d 0,5 -np 1,3 -b 4 -o jsonl >out
    holds out '[r["test"] for r in rows] == 2 * [t + d for d in ("", " @ d5") for t in ("pp2", "pp4", "tg2", "pp3+tg1")]'
    holds out 'all(math.isclose(r["samples_ts"][1] * r["samples_ns"][1] / 1e9,
        (r["n_prompt"] + r["n_gen"]) * r["n_parallel"], rel_tol=1e-3) for r in rows)'
    holds out 'math.isclose(row["avg_ts"], sum(row["samples_ts"]) / 2) and row["n_parallel"] == 3'
    holds out 'rows[2]["bandwidth_share"] > 0 and row["bandwidth_share"] is None and row["peak_memory"] > 0'
}

@test "two settings take turns and are compared" {
    bench -m "$TOY" -p 4 -n 0 -ctk f16,q8_0 --json >out
    holds out '[r["type_k"] for r in rows] == ["f16", "q8_0"] and rows[0]["speedup"] is None'
    holds out 'row["speedup_low"] <= row["speedup"] <= row["speedup_high"]'
    holds out 'row["differs"] == (not row["speedup_low"] <= 1 <= row["speedup_high"])'
    cp "$TOY" a.gguf && cp "$TOY" b.gguf
    [ "$(bench -m a.gguf,b.gguf -p 1 -n 0 --progress 2>&1 >/dev/null | grep -o '..gguf' | cut -c1 | xargs)" = "a b b a" ]
}

@test "an awkward file name leaves every format parseable" {
    name="it's \"é\",1|.gguf"
    cp "$TOY" "$name"
    for format in csv json sql md; do bench -m "$name" -p 1,2 -n 0 --profile -o $format >"out.$format"; done
    "$PYTHON" - "$name" <<'PYTHON'
import csv, json, re, sqlite3, sys
names = [sys.argv[1]] * 2
assert [row["model_filename"] for row in csv.DictReader(open("out.csv"))] == names
rows = json.load(open("out.json"))
assert [row["model_filename"] for row in rows] == names
assert sum(op["seconds"] for op in rows[0]["profile"] if op["kind"] == "MATMUL") > 0
database = sqlite3.connect(":memory:")
database.executescript(open("out.sql").read())
assert [name for name, in database.execute("SELECT model_filename FROM ingot_bench")] == names
assert len({len(re.split(r"(?<!\\)\|", line)) for line in list(open("out.md"))[:4]}) == 1
PYTHON
}

@test "NaN fails, even while warming up" {
    toy_with_nan nan.gguf
    run -1 ingot-bench -m nan.gguf --device cpu -p 2 -n 0
    [[ $output == "ingot-bench: nan.gguf: "* ]]
}

@test "asking for a GPU that is not there fails" {
    ingot-bench --list-devices | grep -v software | grep -qE '^(cuda|hip|vulkan)' && skip "there is a GPU"
    run -1 ingot-bench -m "$TOY" -ngl 99 -p 1 -n 0
    [[ $output == *--allow-fallback* ]]
    ingot-bench -q -m "$TOY" -ngl 99 -p 1 -n 0 -r 1 --allow-fallback
}

@test "wrong usage is refused" {
    for flags in '-p 8-2' '-p 1-9*1' '-p x' '-p 1,' '-pg 4' '-o xml' '-p 0 -n 0' '-c 8' '-ctk f16,q9' '-t 1-99999'; do
        read -ra words <<<"$flags"
        run -2 bench -m "$TOY" "${words[@]}"
    done
}
