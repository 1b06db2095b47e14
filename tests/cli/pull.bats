# Every request here goes to tests/tools/mock_hub.py, on loopback.
load common
load measure

HUB=$BATS_FILE_TMPDIR/hub

# await COMMAND...: until it succeeds, for up to a minute.
await() {
    for _ in {1..3000}; do
        "$@" && return
        sleep 0.02
    done
    false
}

start_mock() {
    mkdir -p "$1"
    "$PYTHON" "$ROOT/tests/tools/mock_hub.py" "$1" >"$1/output" 2>&1 3>&- &
    echo $! >"$1/pid"
    await test -s "$1/endpoint"
}

setup_file() { start_mock "$HUB"; }
teardown_file() { kill "$(<"$HUB/pid")"; }

setup() {
    common_setup
    unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY HF_TOKEN HF_HUB_OFFLINE
    HF_ENDPOINT=$(<"$HUB/endpoint")
    export HF_ENDPOINT
    REPO=$HUB/owner/repo
    rm -rf "$REPO" && mkdir -p "$REPO"
    head -c 450 "$TOY" >model
    cp model "$REPO/m-Q4_K_M.gguf"
    faults
}

# Also starts the log again.
faults() { echo "$@" >"$HUB/faults" && : >"$HUB/log"; }
pull() { ingot-pull --retry-delay 0 "$@"; }
pulls_model() { cmp model "$(pull "$@" hf:owner/repo)"; }
requests() { grep -c "$1" "$HUB/log" || true; }

# fails MESSAGE [OPTION...]: in one line, leaving no model in the cache.
fails() {
    refuses "$1" pull -q "${@:2}" hf:owner/repo
    [ -z "$(find . -name '*.gguf')" ]
}

@test "a type picks its file among companions and pages, and the cache then needs no network" {
    mkdir "$REPO/big"
    for name in m-{BF16,F16,IQ4_XS,Q4_K_M-LoRA} mmproj-F16 mtp-Q4_K_M 'big/a b#?%é.Q8_0'; do
        echo "$name" >"$REPO/$name.gguf"
    done
    run -0 --separate-stderr pull hf:owner/repo
    cmp model "$output"
    [[ $output == "$INGOT_CACHE"/* && -z $stderr ]]
    [ "$(<"$(pull hf:owner/repo:f16)")" = m-F16 ]
    [ "$(<"$(pull -hf owner/repo:Q8_0)")" = 'big/a b#?%é.Q8_0' ]
    refuses "BF16 F16 IQ4_XS Q4_K_M" pull hf:owner/repo:Q2_K
    faults
    pulls_model
    pull --offline --json hf:owner/repo:Q4_K_M >out
    holds out 'row["model"].endswith("/m-Q4_K_M.gguf") and row["preset"] is None'
    refuses offline pull --offline hf:owner/repo:BF16
    HF_HUB_OFFLINE=1 refuses offline pull hf:owner/other
    [ ! -s "$HUB/log" ]
}

@test "all shards come, other programs pull by name, and a missing shard is named" {
    rm "$REPO"/*
    ingot-edit "$TOY" "$REPO/toy-Q4_K_M.gguf" --split-max-tensors 7
    [ "$(ingot-inspect hf:owner/repo --diff "$TOY")" = "keys and tensors are identical" ]
    rm "$INGOT_CACHE"/*/owner/repo/*/*00002-of*
    faults
    ingot-inspect -hf owner/repo --check
    [ "$(requests ^storage)" = 1 ]
    rm -r "$INGOT_CACHE" "$REPO"/*00003-of*
    fails "lacks the shard toy-Q4_K_M-00003-of-00003.gguf"
}

@test "a safetensors repository is converted once, and quantized with no network" {
    need_python numpy
    rm -r "$REPO"
    "$PYTHON" "$ROOT/tests/tools/make_family.py" llama "$REPO"
    ingot-convert -q "$REPO" expected.gguf --outtype f16
    ingot-inspect "$(pull -q hf:owner/repo)" --diff expected.gguf --json >out
    holds out 'row["diff"]["tensors"] == []'
    [ -z "$(find "$INGOT_CACHE" -name '*.safetensors')" ]
    faults
    [ "$(ingot-inspect "$(pull -q --offline hf:owner/repo:q8_0)" --get general.file_type)" = 7 ]
    [ ! -s "$HUB/log" ]
}

@test "a failed allocation gives an error and no leak" {
    mv "$REPO/m-Q4_K_M.gguf" "$REPO/m-Q4_K_M-00001-of-00002.gguf"
    cp model "$REPO/m-Q4_K_M-00002-of-00002.gguf"
    echo 'temp = 0' | tee "$REPO"/{a,preset.ini}
    HF_TOKEN=secret "$BUILD_DIR/tests/allocation_test" hf:owner/repo
    rm "$REPO"/*.gguf
    "$PYTHON" - "$ROOT/tests/fuzz/cases/convert/llama" "$REPO" <<'END'
import sys, pathlib
parts = pathlib.Path(sys.argv[1]).read_bytes().split(b"\n--next--\n")
for name, data in zip(["config.json", "model.safetensors"], parts):
    pathlib.Path(sys.argv[2], name).write_bytes(data)
END
    "$BUILD_DIR/tests/allocation_test" hf:owner/repo
}

@test "--update fetches a changed file, and leaves the older one whole" {
    older=$(pull hf:owner/repo)
    echo newer >"$REPO/m-Q4_K_M.gguf"
    pulls_model
    [ "$(<"$(pull --update hf:owner/repo)")" = newer ]
    cmp model "$older"
}

@test "the token goes to the hub alone, through redirects and pages" {
    touch "$REPO"/{a,b,c,d}
    faults private
    fails "HTTP 401; check the name, and set HF_TOKEN"
    HF_TOKEN=wrong fails "that HF_TOKEN has access"
    HF_TOKEN=$'a\r\nInjected: 1' fails "HF_TOKEN is not a token"
    faults private
    cmp model "$(HF_TOKEN=$'secret\r\n' pull hf:old-owner/repo)"
    [ "$(requests '^hub .*cursor.*Bearer secret')" = 2 ]
    [ "$(requests ^storage)" = 1 ]
    [ "$(requests '^storage.*secret')" = 0 ]
    run -1 grep -r secret "$INGOT_CACHE"
}

@test "other programs take llama.cpp's --offline and --hf-token" {
    cp "$TOY" "$REPO/m-Q4_K_M.gguf"
    faults private
    run -1 ingot-run -hf owner/repo -p Hi -n 1 --offline
    [[ $output == *"offline, and it is not in the cache"* && $(requests .) = 0 ]]
    ingot-run -hf owner/repo -p Hi -n 1 -t 1 -hft secret
    ingot-tokenize -hf owner/repo -p Hi --offline
}

@test "a proxy is used" {
    http_proxy=$(<"$HUB/endpoint") HF_ENDPOINT=$(<"$HUB/storage") pulls_model
    [ "$(requests "^hub $(<"$HUB/storage")/")" = 2 ]
    [ "$(requests ^storage)" = 0 ]
}

@test "a broken download resumes, in the same run or the next" {
    faults cut
    pulls_model --retries 1
    [ "$(awk '$1 == "storage" { print $3 }' "$HUB/log" | xargs)" = "None $(echo bytes={1..4}00-)" ]
    for later in "" no-range; do
        rm -r "$INGOT_CACHE"
        faults cut
        fails "the download failed" --retries 0
        faults "$later"
        pulls_model
        [ "$(requests '^storage.*bytes=100-')" = 1 ]
    done
}

@test "damage in what an earlier run left is found, and a wrong range is refused" {
    faults cut
    fails "the download failed" --retries 0
    faults wrong-range
    fails "another range"
    faults
    echo damage >"$(find "$INGOT_CACHE" -name '*.part')"
    pulls_model
}

@test "a passing fault costs a retry" {
    for fault in busy hang-up corrupt short; do
        rm -rf "$INGOT_CACHE"
        faults "$fault" once
        pulls_model
        [ ! -s "$HUB/faults" ]
    done
}

@test "the hub's own waits are obeyed" {
    for fault in retry-after limited limited-spaced; do
        faults "$fault" once
        run -0 pull --update hf:owner/repo
        [[ $output == *"trying again in 1 s"* ]]
    done
}

@test "a lasting fault ends in its own message" {
    faults busy && fails "HTTP 503" --retries 2
    [ "$(requests ^hub)" = 3 ]
    faults limited && fails "HF_TOKEN raises its rate limit" --retries 0
    faults html && fails "not a list of files"
    faults corrupt && fails "does not match the hub's size and checksum"
    faults short && fails "does not match the hub's size and checksum"
    faults long && fails "more than the 450 bytes"
    faults loop && fails "redirects"
    faults local-file && fails '"file"'
    faults gated && fails 'HTTP 403 (Accept the licence \x1b[2Jfirst)'
    faults enormous && fails "no room"
    faults bloated && fails "limit of 16 MiB"
    faults endless && fails "limit of 200 pages"
    faults && refuses "HTTP 404" pull hf:owner/absent
    HF_ENDPOINT=${HF_ENDPOINT#http://} fails "must start with https://"
}

@test "a hub that is down is reported at once" {
    start_mock down
    kill "$(<down/pid)" && wait "$(<down/pid)" || true
    HF_ENDPOINT=$(<down/endpoint) refuses "cannot reach the hub" ingot-pull hf:owner/repo
}

@test "a file with no checksum is taken with a warning" {
    faults no-checksum
    run -0 --separate-stderr pull hf:owner/repo
    cmp model "$output"
    [[ $stderr == *"only its size was checked"* ]]
}

@test "two pulls at once download once, and a killed one blocks nobody" {
    faults hold
    ingot-pull hf:owner/repo >/dev/null 3>&- &
    await grep -q ^storage "$HUB/log"
    kill -KILL $! && wait $! || true

    faults hold
    pull hf:owner/repo >first 3>&- &
    first=$!
    await grep -q ^storage "$HUB/log"
    pull hf:owner/repo >second 2>waiting 3>&- &
    await grep -q "waiting for another download" waiting
    : >"$HUB/faults"
    wait $first
    wait $!
    cmp first second
    cmp model "$(<first)"
    [ "$(requests ^storage)" = 1 ]
}

@test "no name, remote or typed, leaves the cache" {
    faults escape
    fails "has no GGUF file"
    [ "$(requests resolve)" = 0 ]
    for name in hf:../x hf:owner/.. hf:owner/repo/x hf:owner/repo:../x hf:owner hf:owner/repo: model; do
        run -2 pull "$name"
    done
}
