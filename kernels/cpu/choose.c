/* Which kernel sets this processor can run. */
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "cpu/kernels.h"

extern const cpu_kernels generic_kernels, avx2_kernels, avxvnni_kernels, avx512_kernels,
    avx512vnni_kernels, zen4_kernels, zen5_kernels, amx_kernels, dotprod_kernels, i8mm_kernels;

static bool always(void) { return true; }

#if defined(INGOT_SIMDE)
#define has_avx2 always
#define has_avxvnni always
#define has_avx512 always
#define has_avx512vnni always
#define is_zen4 always
#define is_zen5 always
#define has_amx always
#elif defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A word of a CPUID leaf, from EAX (0) to EDX (3), for what compilers may not name. */
static unsigned read_word(unsigned leaf, unsigned subleaf, int word) {
    unsigned words[4] = {0};
    __get_cpuid_count(leaf, subleaf, &words[0], &words[1], &words[2], &words[3]);
    return words[word];
}

static bool has_bit(unsigned leaf, unsigned subleaf, int word, int bit) {
    return read_word(leaf, subleaf, word) >> bit & 1;
}

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           has_bit(1, 0, 2, 29); /* F16C */
}

static bool has_avxvnni(void) { return has_avx2() && has_bit(7, 1, 0, 4); }

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static bool has_avx512vnni(void) { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }
static bool is_zen4(void) {
    return has_avx512vnni() && __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_is("amd");
}

/* Or any later family. */
static bool is_zen5(void) {
    const unsigned version = read_word(1, 0, 0);
    return is_zen4() && (version >> 8 & 15) + (version >> 20 & 255) >= 0x1a;
}

/* Linux lets a process use the unit's registers only once it has asked. */
static bool has_amx(void) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return has_avx512vnni() && has_bit(7, 0, 3, 22) && has_bit(7, 0, 3, 24) &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

static bool has_dotprod(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
static bool has_i8mm(void) { return has_dotprod() && getauxval(AT_HWCAP2) & HWCAP2_I8MM; }
#endif

static const struct {
    const cpu_kernels *kernels;
    bool (*is_supported)(void);
} sets[] = {
    {&generic_kernels, always},
#if defined(__x86_64__)
    {&avx2_kernels, has_avx2},     {&avxvnni_kernels, has_avxvnni},
    {&avx512_kernels, has_avx512}, {&avx512vnni_kernels, has_avx512vnni},
    {&zen4_kernels, is_zen4},      {&zen5_kernels, is_zen5},
    {&amx_kernels, has_amx},
#elif defined(__aarch64__)
    {&dotprod_kernels, has_dotprod},
    {&i8mm_kernels, has_i8mm},
#endif
};

const cpu_kernels *cpu_kernels_at(int index, bool *is_supported) {
    if (index >= (int)COUNT_OF(sets)) return NULL;
    *is_supported = sets[index].is_supported();
    return sets[index].kernels;
}

const cpu_kernels *cpu_kernels_choose(const char *cap, ingot_error *error) {
    int last = (int)COUNT_OF(sets) - 1;
    while (cap && *cap && last >= 0 && strcmp(cap, sets[last].kernels->name) != 0) last--;
    for (int index = last; index >= 0; index--)
        if (sets[index].is_supported()) return sets[index].kernels;

    char names[128];
    size_t used = 0;
    for (size_t index = 0; index < COUNT_OF(sets); index++)
        used += snprintf(names + used, sizeof names - used, " %s", sets[index].kernels->name);
    error_set(error, "INGOT_CPU is '%.40s', but the kernel sets are:%s", cap, names);
    return NULL;
}
