# shellcheck shell=bash disable=SC2034
# Loaded by every command-line test. Each test starts in an empty folder, with an empty cache.

bats_require_minimum_version 1.5.0

ROOT=$(cd "$BATS_TEST_DIRNAME/../.." && pwd)
BUILD_DIR=$(cd "$ROOT" && cd "${BUILD:-build}" && pwd)
TOY=$ROOT/tests/data/toy.gguf
SHARED=$ROOT/../shared
PYTHON=${PYTHON:-/usr/bin/python3}
PATH=$BUILD_DIR/bin:$BUILD_DIR/tools:$PATH

# A file with a setup of its own calls this first.
common_setup() {
    cd "$BATS_TEST_TMPDIR" || return
    export INGOT_CACHE=$BATS_TEST_TMPDIR/cache
}

setup() { common_setup; }

# exits_saying CODE TEXT COMMAND...: it has no output, and says one line, which holds the text.
exits_saying() {
    local code=$1 text=$2 actual=0
    shift 2
    "$@" >refused.out 2>refused.err || actual=$?
    cat refused.err
    [ "$actual" = "$code" ] && [ ! -s refused.out ] && [ "$(wc -l <refused.err)" = 1 ] &&
        grep -qF -- "$text" refused.err
}

need_shared() {
    [ -d "$SHARED/data" ] || skip "no ../shared folder"
}

need_python() {
    "$PYTHON" -c "import $1" 2>/dev/null || skip "no Python module $1"
}

need_hub() {
    [ -z "${INGOT_TEST_OFFLINE:-}" ] || skip "INGOT_TEST_OFFLINE is set"
    curl -fsL --max-time 10 -o /dev/null \
        "${HF_ENDPOINT:-https://huggingface.co}/openai-community/gpt2/resolve/main/config.json" ||
        skip "the hub is out of reach"
}

is_sanitized() { grep -q __asan_init "$(command -v "$1")"; }

# AddressSanitizer reserves terabytes of addresses, so its builds run without the cap.
within_a_gigabyte() (
    is_sanitized "$1" || ulimit -v 1000000
    exec "$@"
)
