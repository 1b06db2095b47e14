/* How many cores this process may use. */
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/threads.h"

static long affinity_cores(void) {
    cpu_set_t sets[8]; /* one holds 1,024 cores */
    if (sched_getaffinity(0, sizeof sets, sets) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
    return CPU_COUNT_S(sizeof sets, sets);
}

/* Word `index` of a control file, or 0 where that is missing or not a number, as "max" is. */
static long control_number(const char *root, const char *group, const char *name, int index) {
    char path[PATH_MAX], line[64];
    if (snprintf(path, sizeof path, "%s%s/%s", root, group, name) >= (int)sizeof path) return 0;
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    char *word = fgets(line, sizeof line, file);
    fclose(file);
    if (word && index > 0) word = strchr(word, ' ');
    return word ? strtol(word, NULL, 10) : 0;
}

static long group_cores(const char *group, bool unified) {
    const char *root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    long quota = control_number(root, group, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota <= 0) return LONG_MAX;
    long period = control_number(root, group, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return period > 0 ? DIVIDE_UP(quota, period) : LONG_MAX;
}

/* The tightest quota of a group and its ancestors. Inside a container only the root is visible. */
static long lineage_cores(char *group, bool unified) {
    long cores = group_cores(group, unified);
    for (char *slash; (slash = strrchr(group, '/'));) {
        *slash = '\0';
        long parent = group_cores(group, unified);
        cores = MIN_OF(cores, parent);
    }
    return cores;
}

static bool lists_cpu(char *controllers) {
    for (char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0) return true;
    return false;
}

/* Each line of the file is ID:CONTROLLERS:GROUP; the unified hierarchy names no controllers. */
static long quota_cores(void) {
    long cores = LONG_MAX;
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) return cores;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group) continue;
        bool unified = *controllers == '\0';
        if (!unified && !lists_cpu(controllers)) continue;
        long allowed = lineage_cores(group, unified);
        cores = MIN_OF(cores, allowed);
    }
    fclose(file);
    return cores;
}

int threads_available(void) {
    long affinity = affinity_cores(), quota = quota_cores();
    return (int)MAX_OF(1, MIN_OF(affinity, quota));
}
