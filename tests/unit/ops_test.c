/* Every op on every device against `ref`. Arguments are cases to run in place of those below; see
 * support/op_builders.c for their words, and support/op_run.c for "steps=".
 *
 *   INGOT_TEST_DEVICES  names joined by commas; by default all but software GPUs
 *   INGOT_TEST_FILTER   a regular expression that cases must match
 *   INGOT_TEST_LARGE    1 adds the shapes of real models
 *   INGOT_TEST_ONCE     1 leaves out the second run, which must give the same bits
 *   INGOT_TEST_JOBS     how many cases run at once
 *
 * Cases run in child processes, so that the run goes on after a crash or a lost device. */
#include <regex.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../support/op_case.h"
#include "base/memory.h"
#include "run/devices.h"

/* Braces give a case for each alternative. */
#define BY_32 "F32,F16,BF16,F8_E4M3,Q4_0,Q4_1,Q5_0,Q5_1,Q8_0,IQ4_NL,MXFP4"
#define BY_64 BY_32 ",NVFP4,Q2_0"
#define BY_256 \
    "Q2_K,Q3_K,Q4_K,Q5_K,Q6_K,IQ1_S,IQ1_M,IQ2_XXS,IQ2_XS,IQ2_S,IQ3_XXS,IQ3_S,IQ4_XS,TQ1_0,TQ2_0"
#define EVERY_TYPE "type={" BY_64 ",Q1_0," BY_256 "} "
#define FEW " steps=1/7/33"
#define MANY " steps=1/7/33/512"
#define EACH " steps=1/2/3/4/5/8/9/16/17/32/64/65/130"
#define SHORT " steps=3/34+1+9/1+1+1/0+33n/31+2+5l/1"
/* NVIDIA's NaN has every bit of its fraction set. */
#define SPOILED " first={nan(0x3fffff),-inf} "
/* More sequences than a small step has tokens, each with one. */
#define LONE " steps=70+3+0+64/1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1/2+0+1"
#define LATENT "kv_heads=1 prefix=512 width=64 value_width=512 value_in_key "

static const char *const small_cases[] = {
    "embed " EVERY_TYPE "steps=1/7+3",
    "embed type={F32,F16,Q8_0} width=576 {scale,positions}",
    "embed width={1,33}" MANY,
    "embed type=F32 width=60000 steps=17", /* more than a GPU takes from the host at once */
    "select width={1,64,577} offset={0,3}",
    "norm {rms,rms gain,layer,layer gain shift} width={33,576,4100}" FEW,
    "norm rms gain width=512 {gate,residual,group=128 gate,group=8 gate residual offset=3}",
    "norm rms gain width={1024,9000} {offset=2,offset=4,gate,residual}" FEW,
    "norm rms gain width=896 selected",
    "norm rms gain width=256" MANY,
    "matmul " EVERY_TYPE "columns=512 rows=37 {,fine}" FEW,
    "matmul " EVERY_TYPE "columns=256 rows=32 steps=130",
    "matmul type={" BY_64 "} columns={576,896} rows=24" FEW,
    "matmul type={" BY_32 "} columns={32,160} rows=130" FEW,
    "matmul type={F32,F16,BF16} columns={1,7,100} rows=19" FEW,
    "matmul type={F16,Q8_0,Q4_0,Q4_K,Q6_K} rows=136 steps=512",
    "matmul type={F16,Q8_0,Q4_K,Q6_K} columns=768 rows=40" EACH,
    "matmul type={F16,Q4_K} rows={1,2,15}" FEW,
    "matmul type={F16,Q5_0} columns={1408,10944} rows=17" FEW,
    "matmul type={F16,Q8_0} columns=32 rows=50257 fine selected steps=1/3+2l/9",
    "matmul type=Q6_K rows=1001 rms gain fine selected softcap" SHORT,
    "matmul type={F32,Q4_K} {rms,rms gain,layer gain shift,bias,scale,silu,gelu,sigmoid,softcap,"
    "residual,offset=3,offset=32 residual,selected residual}" FEW,
    "matmul type={F32,F16,Q4_0,Q4_K} gated {silu,gelu rms gain,sigmoid bias scale softcap "
    "residual} rows=72" FEW,
    "matmul type=Q4_K type2={Q6_K,F16} gated silu rows=33" FEW,
    "matmul type={Q8_0,Q4_K,Q6_K} columns=768 fine first=5000 {,rms gain}" FEW,
    "matmul type={F32,Q8_0,Q4_K} parts={2,3,4} rms gain bias rows=66" FEW,
    "matmul type=Q4_K type2=Q8_0 type3=Q6_K type4=F32 parts=4 layer scale silu residual" SHORT,
    "matmul type=Q4_K type3=Q6_K parts=3 rms gain rows=64 steps=512",
    "matmul type={F16,Q4_K} gated silu rms gain rows=64 steps=512",
    "matmul type={F32,F16,Q8_0,Q5_0} heads=3 columns=128 rows={40,64} {,strided offset=32}" FEW,
    "matmul type={Q4_K,Q6_K} heads=2 columns=512 rows=32 scale steps=1/7/130",
    /* A GPU would read smaller weights once for each token. */
    "matmul type=F16 made=1200 columns=900 rows=1200 {rms,rms gain extreme bias parts=3,"
    "rms gain gated silu} steps=3/8",
    "matmul type=F16 columns=1024 rows=600 gated silu residual steps=8",
    /* A GPU splits long rows, and hands short results straight on. */
    "matmul type=F16 made=1024 columns=260 rows=40 {,residual,rms,rms gain,rms gain extreme,"
    "layer gain} steps=1/2/17/130",
    "matmul type=F16 made=1024 columns={4100,8200} rows=8 rms gain steps=1/9",
    "matmul type=Q8_0 columns=1024 rows=70 {gated gelu bias softcap,parts=3 residual,heads=2} "
    "steps=17/130",
    "map {,silu,gelu,sigmoid} {,extreme,softcap factor addend scale offset=3}" FEW,
    "map {factor,addend,softcap,sigmoid repeated factor addend,selected addend}",
    "map silu factor width=1" MANY,
    "store width={64,80,128,256} rope={0,32,64} {,halves}" FEW,
    "store rope=64 halves magnitude qk_norm {,gain} {,strided offset=3}",
    "store rope=64 heads=2" MANY,
    "store rope=64 heads=2 far" FEW,
    "store heads=2 rope=64 strided " LATENT FEW,
    "attend heads=2 kv_heads=1 width={64,128,256} cache={F32,F16,Q8_0,Q4_0}" SHORT,
    "attend heads=2 width={8,24,80,96,512} cache={F32,F16}" SHORT,
    "attend heads=2 kv_heads=1 width={96,512} cache={Q8_0,Q4_0} sinks gate" SHORT,
    "attend heads={1,3,7,8,16} kv_heads=1 width=32" SHORT,
    "attend heads=22 kv_heads=11 width=32 rope=32 qk_norm cache={F16,Q4_0} steps=40/1",
    "attend heads=6 kv_heads={2,3,6}" SHORT,
    "attend heads=2 kv_heads=1 {cache=F32,cache=F16,cache=Q8_0 values=Q4_0,values=Q8_0,"
    "cache=Q4_0 values=F16}",
    "attend cache={F32,F16} {sinks,alibi,softcap,gate,shared,v_norm,rope=64 halves qk_norm gain,"
    "rope=32 magnitude gate strided offset=3}" SHORT,
    "attend heads={2,20} kv_heads=1 width={72,128,256} rope=64 {,halves qk_norm gain "
    "v_norm,window=5} "
    "steps=62n/1/3/2+9/1+1+1/16/49n/15",
    "attend heads=5 kv_heads=1 width={64,96,128,224,256} rope=64 halves {cache=Q8_0,cache=Q4_0,"
    "cache=Q8_0 values=F16,values=Q4_0} steps=62n/1/3/2+9/1+1+1/16/49n/15/70n/1/2",
    "attend heads={4,20} kv_heads=1 rope=64 {,cache=Q8_0,window=40 sinks}" LONE,
    "attend heads=2 kv_heads=1 rope=64 far {,halves} steps=40n/1/7",
    "attend heads=2 " LATENT LONE,
    "{conv,delta,scan}" LONE,
    "attend heads=2 window={1,16,64,100} {cache=F32,sinks alibi softcap}",
    "attend heads=2 window=40 {sees=9,shared,cache=Q8_0 rope=64}",
    "attend heads={2,20} kv_heads=1 width={7,1024} cache={F32,F16} steps=3/5+2/1+1",
    "attend heads=2 kv_heads=1 width=32 value_width=1024 cache=Q8_0 steps=3/9+2/1+1",
    "attend heads=2 width=192 value_width=128" SHORT,
    "attend heads=2 prefix=128 width=64 value_width=128 rope=64 strided" SHORT,
    "attend heads=2 cache={F32,F16,Q8_0,Q4_0} " LATENT SHORT,
    "attend heads=16 rope=64 strided " LATENT "steps=1/7/9",
    "attend heads=2 kv_heads=1 {,window=128} steps=1/7/33/512/1/3",
    "route experts={2,8,60,256,1024} used=2 {,sigmoid}" FEW,
    "route experts={100,200} used=3 {,route_bias,ties normalise}" FEW,
    "route experts=64 used={1,6,32} {normalise scale,ties,sigmoid route_bias normalise}" FEW,
    "route experts=64 used=6 groups=8 groups_used=3 {group_top=1,group_top=1 ties,"
    "group_top=2 sigmoid route_bias normalise scale offset=3}",
    "route experts=1024 used=8 groups={1024,16} groups_used=9 group_top=1 steps=1/3",
    "route experts=128 used=8 {,selected}" MANY,
    "moe silu " EVERY_TYPE "hidden=256 experts=4 steps=1/9",
    "moe type={F32,Q8_0} width=64 {gelu,clamped bias,silu scales,silu residual offset=32,"
    "silu tapped,silu selected residual}" SHORT,
    "moe silu type={F16,Q8_0,MXFP4} width=96 hidden=32 experts=12 used=3 uneven" MANY,
    "moe silu type=Q4_K down=Q5_0 hidden=32 experts=64 used=6 {,uneven} steps=1/7/70",
    "moe silu type=Q4_K up=Q5_K down=Q6_K hidden=256 uneven normalise steps=1/40",
    "moe silu type=Q8_0 down={Q5_0,F16} width=32 hidden={1408,10944} experts=3 steps=1/9",
    "moe silu type=Q8_0 width=32 hidden=32 experts={100,200} used=5 {,ties normalise,sigmoid "
    "scale,sigmoid route_bias normalise,route_bias} steps=1/3",
    "moe silu type=Q8_0 width=32 hidden=32 experts=130 used=8 bias steps=16",
    "moe silu width=512 rms gain {,shared,offset=3}" FEW,
    "moe silu type={F32,F16} width=20 hidden=7 used=8" FEW,
    "conv taps={2,4,16} {,bias offset=3}",
    "conv width={1030,2100}" MANY,
    "delta width={8,32} {,heads=4 key_heads=2,value_width=20 offset=3,extreme}",
    "delta width={64,128,256} heads=1" SHORT,
    "delta width=128 heads=1" MANY,
    "delta width={7,100} value_width=40 heads=3 key_heads=1" SHORT,
    "scan states=256 width=9" SHORT,
    "scan states={1,8,16,40} {,offset=3,extreme}",
    "scan width=70" MANY,
    "pick width={64,1000} count={1,5,64} {,ties}" SHORT,
    "pick width=9000 count=64 stripe={1,63} {,ties} steps=1/2+3",
    "pick width=50257 count={1,40} {,ties} steps=1/2+3",
    "pick width={64,9000} count={1,40}" SPOILED "steps=1/2+3",
    "matmul type={F16,Q8_0,Q4_K,IQ2_XS} {,rms gain gated silu}" SPOILED FEW,
    "matmul type={F16,Q4_K} sigmoid softcap first=nan" FEW,
    "norm {rms,layer}" SPOILED FEW,
    "{norm rms,norm layer width=4100,matmul type=Q4_K rms gain,store qk_norm rope=64} "
    "first=1e20" FEW,
    "attend heads=2 kv_heads=1 cache={F32,F16,Q8_0} rope=64" SPOILED "steps=1/70/1",
    "attend heads=1 kv_heads=1 cache={F32,F16} first=-inf only_queries steps=300n/1/7/900n/40",
    "moe silu type=Q8_0 experts=40 used=4 {,groups=8 groups_used=3 group_top=2}" SPOILED FEW,
    "{conv,delta,scan}" SPOILED FEW,
};

static const char *const large_cases[] = {
    "embed " EVERY_TYPE MANY,
    "matmul " EVERY_TYPE "columns=1024 rows=136" MANY,
    "moe silu " EVERY_TYPE "hidden=256 experts=4" MANY,
    "attend heads=2 kv_heads=1 rope=64 cache={F32,F16,Q8_0,Q4_0}" MANY,
    "pick width=9000 count={1,40}" MANY,
    "embed type={Q4_K,Q6_K,F16} width=4096" MANY,
    "norm rms gain width={4096,8192}" MANY,
    "matmul " EVERY_TYPE "columns=4096 rows=1024 rms gain steps=1/4/8/70",
    "matmul type={F16,BF16,Q8_0,Q4_0,Q4_K,Q6_K} columns=4096 rows=1024 residual" MANY,
    "matmul type={Q4_K,Q6_K} columns=14336 rows=4096 residual" FEW,
    "matmul type={Q4_K,Q8_0} columns=4096 rows=14336 gated silu rms gain steps=1/7/17",
    "matmul type=Q4_K type3=Q6_K parts=3 columns=2048 rows=2048 rms gain" EACH,
    "matmul type={Q6_K,F16} columns=768 rows={50257,128256} fine rms gain selected steps=1/7/17",
    "matmul type={F16,Q8_0} parts=3 rows=2080 steps=512",
    "matmul type={F16,Q8_0} gated silu rows={3040,14336} steps=512",
    "matmul " EVERY_TYPE "columns=4096 rows=4100 steps=5",
    "matmul " EVERY_TYPE "columns=4352 rows=2200 fine gated silu scale steps=1/17",
    "matmul type=F16 made=4096 columns=4096 rows=4100 rms gain {,gated gelu} steps=2/3/8/11",
    "matmul type=F16 columns=8192 rows=300 {bias residual,layer softcap selected} steps=4/7",
    "matmul type=Q4_K type2={Q6_K,F16} columns=2048 rows=1030 gated silu bias residual steps=6",
    "matmul type=Q5_0 columns=10944 rows=2048 steps=1/7/130",
    "matmul type=Q8_0 heads=16 columns={128,512} rows={128,512} strided steps=1/7/130",
    "attend heads=8 kv_heads=2 width=128 rope=128 cache={F16,Q8_0} steps=512/512n/1+500l/1+1/7",
    "attend heads=4 kv_heads=1 width={64,128,256} {,window=1024 sinks} "
    "steps=2048n/2048l/1/3/33/1+70+1",
    "attend heads=2 kv_heads=1 steps=4096n/4096n/4096l/1/7",
    "attend heads=5 kv_heads=1 cache={F16,Q8_0} rope=64 steps=700n/1/7/1500n/1/7/33",
    "attend heads=32 kv_heads=8 width=128 rope=128 halves qk_norm gain",
    /* Many heads and a deep cache at once would take `ref` longer than SECONDS_ON_A_GPU. */
    "attend heads=16 rope=64 cache={F16,Q8_0} " LATENT "steps=512/512n/1/7/1+33+1",
    "attend heads=1 rope=64 cache={F16,Q8_0} " LATENT "steps=512/2048n/2048n/1/7/1+33+1",
    "attend heads=6 kv_heads=1 width={96,256,512} cache={F16,Q4_0} {gate,window=700 alibi softcap} "
    "steps=1500n/100/1/17/1+70+1",
    "moe silu type=Q4_K down={Q8_0,Q5_0} width=2048 hidden=1408 experts=64 used=6 steps=1/4/17",
    "moe silu type=Q4_K down=Q6_K width=512 hidden=256 experts=128 used=8 {,uneven}" MANY,
    "moe silu " EVERY_TYPE "hidden=256 experts=4 uneven steps=30/64",
    "moe silu type=Q8_0 width=1280 hidden=32 experts=1024 used=8 steps=512",
    "moe clamped bias scales type=Q8_0 width=1024 hidden=256 experts=64 used=4 uneven steps=70/512",
    "moe clamped bias type=MXFP4 width=2880 hidden=2880 experts=8 used=4 steps=1/9",
    "conv width=8192" MANY,
    "delta width=128 heads=32 key_heads=16" MANY,
    "scan width=4096" MANY,
    "pick width={262144,270000} count={1,64} steps=1/33",
};

enum { MAX_CASES = 2048, MAX_LINE = 256, MAX_JOBS = 32, SECONDS_ON_A_GPU = 120 };

/* Shared with the children. A task is a case on a device. */
typedef struct {
    ingot_device_info devices[INGOT_MAX_DEVICES];
    int device_count;
    atomic_int next_task, failures;
    int running[MAX_JOBS]; /* each job's task, or -1 */
} progress;

static char cases[MAX_CASES][MAX_LINE];
static int case_count;
static regex_t filter;

static const char *setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

static void add_cases(const char *pattern) {
    const char *open = strchr(pattern, '{'), *close = open ? strchr(open, '}') : NULL;
    if (!close) {
        if (regexec(&filter, pattern, 0, NULL, 0)) return;
        if (case_count == MAX_CASES || strlen(pattern) >= MAX_LINE) abort();
        char *end = cases[case_count++];
        for (; *pattern; pattern++) {
            if (*pattern != ' ' || (pattern[1] && pattern[1] != ' ')) *end++ = *pattern;
        }
        return;
    }
    for (const char *choice = open + 1; choice <= close;) {
        char line[4 * MAX_LINE];
        const int size = (int)strcspn(choice, ",}");
        snprintf(line, sizeof line, "%.*s%.*s%s", (int)(open - pattern), pattern, size, choice,
                 close + 1);
        add_cases(line);
        choice += size + 1;
    }
}

/* Drivers do not survive a fork, so even the list comes from a child. */
static void find_devices(progress *shared) {
    if (fork()) {
        wait(NULL);
        return;
    }
    ingot_device_info found[INGOT_MAX_DEVICES];
    const int count = ingot_list_devices(found, INGOT_MAX_DEVICES);
    const char *wanted = setting("INGOT_TEST_DEVICES", NULL);
    for (int i = 0; i < count; i++) {
        bool is_chosen = !wanted && strcmp(found[i].name, "ref") && !found[i].is_software;
        for (const char *name = wanted; name && *name; name += *name == ',') {
            const size_t size = strcspn(name, ",");
            is_chosen |= !strncmp(found[i].name, name, size) && strchr(":", found[i].name[size]);
            name += size;
        }
        if (is_chosen) shared->devices[shared->device_count++] = found[i];
    }
    _exit(0);
}

static void report(progress *shared, int task, const char *fault) {
    printf("%s %d %s: %s%s%s\n", fault ? "not ok" : "ok", task + 1,
           shared->devices[task / case_count].name, cases[task % case_count], fault ? "\n#   " : "",
           fault ? fault : "");
    fflush(stdout);
    if (fault) shared->failures++;
}

static void run_tasks(progress *shared, int job) {
    /* Held open, so that a driver keeps its context and its compiled kernels from case to case. */
    device_set held[INGOT_MAX_DEVICES] = {0};
    bool is_broken = false;
    for (int task;
         !is_broken && (task = shared->next_task++) < shared->device_count * case_count;) {
        const ingot_device_info *target = &shared->devices[task / case_count];
        const ingot_model_options options = {target->name, .threads = 2};
        device_set *set = &held[task / case_count];
        ingot_error error;
        shared->running[job] = task;
        alarm(target->is_gpu && !target->is_software ? SECONDS_ON_A_GPU : 0);
        const bool ok = (set->count || devices_open(&options, set, &error)) &&
                        case_run(cases[task % case_count], set, &is_broken, &error);
        report(shared, task, ok ? NULL : error.message);
        shared->running[job] = -1;
    }
    for (int i = 0; i < shared->device_count; i++) devices_close(&held[i]);
    exit(0);
}

static void supervise(progress *shared, int jobs) {
    pid_t children[MAX_JOBS] = {0};
    for (;;) {
        for (int job = 0; job < jobs; job++) {
            if (children[job] || shared->next_task >= shared->device_count * case_count) continue;
            shared->running[job] = -1;
            if (!(children[job] = fork())) run_tasks(shared, job);
        }
        int status;
        const pid_t ended = wait(&status);
        if (ended < 0) return;
        for (int job = 0; job < jobs; job++) {
            if (children[job] != ended) continue;
            children[job] = 0;
            const char *cause = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited";
            if (shared->running[job] >= 0) report(shared, shared->running[job], cause);
            if (shared->running[job] < 0 && status) shared->failures++;
        }
    }
}

int main(int argc, char **argv) {
    if (regcomp(&filter, setting("INGOT_TEST_FILTER", "."), REG_EXTENDED | REG_NOSUB)) {
        puts("not ok INGOT_TEST_FILTER is no regular expression");
        return 1;
    }
    const bool is_large = !strcmp(setting("INGOT_TEST_LARGE", "0"), "1");
    for (int i = 1; i < argc; i++) add_cases(argv[i]);
    for (size_t i = 0; argc == 1 && i < COUNT_OF(small_cases); i++) add_cases(small_cases[i]);
    for (size_t i = 0; argc == 1 && is_large && i < COUNT_OF(large_cases); i++) {
        add_cases(large_cases[i]);
    }
    regfree(&filter);

    progress *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return 1;
    find_devices(shared);
    if (!shared->device_count || !case_count) {
        puts("not ok no device or no case was chosen");
        return 1;
    }
    const long jobs = strtol(setting("INGOT_TEST_JOBS", "1"), NULL, 10);
    supervise(shared, (int)MAX_OF(1, MIN_OF(jobs, MAX_JOBS)));
    printf("# %d of %d failed\n", shared->failures, shared->device_count * case_count);
    return shared->failures > 0;
}
