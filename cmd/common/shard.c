/* Which part of a job this process takes. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "common/cli.h"

/* The digits at *text, which must be followed by `ending`; else -1. Moves past the ending. */
static long long take_number(const char **text, char ending) {
    const size_t digits = strspn(*text, "0123456789");
    if (!digits || digits > 9 || (*text)[digits] != ending) return -1;
    const long long value = strtoll(*text, NULL, 10);
    *text += digits + 1;
    return value;
}

static long long variable(const char *name, long long fallback) {
    const char *text = getenv(name), *rest = text;
    if (!text) return fallback;
    const long long value = take_number(&rest, '\0');
    if (value < 0) cli_usage_error("--shard auto: %s is '%s', not a number", name, text);
    return value;
}

/* mpirun comes first: inside a Slurm job, its ranks inherit the variables of the job. The batch
 * script itself also has SLURM_PROCID and SLURM_NTASKS, but is one process: only a step counts. */
static bool find_rank(long long *index, long long *count) {
    static const struct {
        const char *index, *count;
    } launchers[] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                     {"PMI_RANK", "PMI_SIZE"},
                     {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
                     {"SLURM_PROCID", "SLURM_NTASKS"}};
    const bool is_script = getenv("SLURM_JOB_NODELIST") && !getenv("SLURM_STEP_ID");
    for (size_t i = 0; i < COUNT_OF(launchers) - (is_script ? 2 : 0); i++) {
        if (!getenv(launchers[i].index) || !getenv(launchers[i].count)) continue;
        *index = variable(launchers[i].index, 0);
        *count = variable(launchers[i].count, 1);
        return true;
    }
    return false;
}

/* Each task of a job array takes its own run of shards, one for each of its ranks. */
static bool add_array_task(long long *index, long long *count) {
    const long long tasks = variable("SLURM_ARRAY_TASK_COUNT", 0);
    const long long id = variable("SLURM_ARRAY_TASK_ID", -1);
    if (!tasks || id < 0) return false;
    const long long first = variable("SLURM_ARRAY_TASK_MIN", 0);
    const long long step = MAX_OF(variable("SLURM_ARRAY_TASK_STEP", 1), 1);
    const long long last = first + (tasks - 1) * step;
    if (id < first || variable("SLURM_ARRAY_TASK_MAX", last) != last) {
        cli_usage_error("--shard auto: the job array has gaps; give --shard K/N");
    }
    *index += (id - first) / step * *count;
    *count *= tasks;
    return true;
}

void cli_parse_shard(const char *text, int *index, int *count) {
    long long part = 0, parts = 1;
    if (!strcmp(text, "auto")) {
        const bool has_rank = find_rank(&part, &parts);
        if (!add_array_task(&part, &parts) && !has_rank) {
            cli_usage_error("--shard auto needs srun, a job array or mpirun; give --shard K/N");
        }
    } else {
        const char *rest = text;
        part = take_number(&rest, '/');
        parts = take_number(&rest, '\0');
    }
    if (part < 0 || part >= parts || parts > INT_MAX) {
        cli_usage_error("--shard %s: expected K/N with K from 0 to N-1, or auto", text);
    }
    *index = (int)part;
    *count = (int)parts;
}
