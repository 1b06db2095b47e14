# shellcheck shell=bash
# What the suites of ingot-run share.

load common

# The toy model on one CPU thread, where results are promised bit for bit.
toy() { ingot-run "$TOY" --device cpu -t 1 "$@"; }

# Writes this many records, of uneven lengths, from the toy's held-out text.
prompts() {
    head -n "$1" "$ROOT/tests/data/toy.txt" |
        jq -Rc '{id: "v\(input_line_number)", prompt: .[:60], max_tokens: (3 + length % 17)}'
}

# Also lets mpirun start any number of ranks, on this machine alone.
need_open_mpi() {
    mpirun --version 2>/dev/null | grep -q 'Open MPI' || skip "no Open MPI"
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_plm_rsh_agent=false \
        OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
}
