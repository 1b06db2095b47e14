#include "run/devices.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/threads.h"

typedef struct {
    const backend *backend;
    int index;
} choice;

typedef struct {
    choice host, gpus[INGOT_MAX_DEVICES];
    int gpu_count;
    bool names_host;
} choices;

int ingot_list_devices(ingot_device_info *devices, int capacity) {
    int count = 0;
    for (const backend *const *entry = backend_registry; *entry; entry++) {
        count += (*entry)->list(devices + count, capacity - count);
    }
    return count;
}

static bool is_host(const backend *candidate) {
    return !strcmp(candidate->name, "ref") || !strcmp(candidate->name, "cpu");
}

/* Asking a driver costs tens of milliseconds, which a machine with no GPU need not pay. */
static bool may_have_gpu(void) {
    static const char *const nodes[] = {"/dev/nvidiactl", "/dev/kfd", "/dev/dri", "/dev/dxg"};
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        if (!access(nodes[i], F_OK)) return true;
    }
    return false;
}

static bool has_shares(const ingot_model_options *options) {
    for (int i = 0; i < INGOT_MAX_DEVICES; i++) {
        if (options->shares[i] > 0) return true;
    }
    return false;
}

/* The largest real GPU of the first backend that has one; or all of its GPUs, where the options
 * choose among several. */
static void choose_automatically(const ingot_model_options *options, choices *chosen) {
    const bool wants_all = options->main_gpu > 0 || has_shares(options);
    for (const backend *const *entry = backend_registry; *entry && !chosen->gpu_count; entry++) {
        if (is_host(*entry)) continue;
        ingot_device_info found[INGOT_MAX_DEVICES];
        const int count = (*entry)->list(found, INGOT_MAX_DEVICES);
        for (int i = 0; i < count; i++) {
            if (found[i].is_software || found[i].is_unusable) continue;
            if (wants_all || !chosen->gpu_count) {
                chosen->gpus[chosen->gpu_count++] = (choice){*entry, i};
            } else if (found[i].total_bytes > found[chosen->gpus[0].index].total_bytes) {
                chosen->gpus[0].index = i;
            }
        }
    }
}

static bool add_gpu(choices *chosen, choice gpu, ingot_text name, ingot_error *error) {
    if (chosen->gpu_count == INGOT_MAX_DEVICES) {
        return FAIL(error, "device %.*s: more than %d devices", TEXT_ARGS(name), INGOT_MAX_DEVICES);
    }
    for (int i = 0; i < chosen->gpu_count; i++) {
        if (chosen->gpus[i].backend != gpu.backend || chosen->gpus[i].index != gpu.index) continue;
        return FAIL(error, "device %.*s: it is named twice", TEXT_ARGS(name));
    }
    chosen->gpus[chosen->gpu_count++] = gpu;
    return true;
}

static bool choose_by_name(ingot_text name, choices *chosen, ingot_error *error) {
    const char *colon = memchr(name.data, ':', name.size);
    const ingot_text kind = {name.data, colon ? (size_t)(colon - name.data) : name.size};
    const backend *const *entry = backend_registry;
    while (*entry && !ingot_text_is(kind, (*entry)->name)) entry++;
    if (!*entry) {
        return FAIL(error, "device %.*s: this build has only these backends: %s", TEXT_ARGS(name),
                    ingot_backend_names());
    }
    if (is_host(*entry) && !colon) {
        if (chosen->names_host && chosen->host.backend != *entry) {
            return FAIL(error, "device %.*s: name only one of ref and cpu", TEXT_ARGS(name));
        }
        chosen->host.backend = *entry;
        chosen->names_host = true;
        return true;
    }
    ingot_device_info found[INGOT_MAX_DEVICES];
    const int count = is_host(*entry) ? 0 : (*entry)->list(found, INGOT_MAX_DEVICES);
    for (int i = 0; i < count; i++) {
        if (!colon || ingot_text_is(name, found[i].name)) {
            return add_gpu(chosen, (choice){*entry, i}, name, error);
        }
    }
    return FAIL(error, "device %.*s: not found; --list-devices shows those that are here",
                TEXT_ARGS(name));
}

static bool choose(const ingot_model_options *options, choices *chosen, ingot_error *error) {
    for (const backend *const *entry = backend_registry; *entry; entry++) {
        if (is_host(*entry)) chosen->host.backend = *entry;
    }
    const char *names = options->devices ? options->devices : "auto";
    if (!strcmp(names, "auto")) {
        if (options->gpu_layers && may_have_gpu()) choose_automatically(options, chosen);
    } else {
        do {
            const ingot_text name = {names, strcspn(names, ",")};
            if (!choose_by_name(name, chosen, error)) return false;
            names += name.size;
        } while (*names++);
    }
    if (!chosen->gpu_count) {
        const char *idle = options->gpu_layers > 0 ? "-ngl"
                           : has_shares(options)   ? "-ts"
                           : options->main_gpu > 0 ? "-mg"
                                                   : NULL;
        if (idle) warning_send(options->warnings, "no GPU is in use, so %s does nothing", idle);
        return true;
    }
    if (options->main_gpu < 0 || options->main_gpu >= chosen->gpu_count) {
        return FAIL(error, "-mg %d: there are %d GPUs, numbered from 0", options->main_gpu,
                    chosen->gpu_count);
    }
    if (options->single_gpu) {
        chosen->gpus[0] = chosen->gpus[options->main_gpu];
        chosen->gpu_count = 1;
    }
    return true;
}

bool devices_open(const ingot_model_options *options, device_set *set, ingot_error *error) {
    choices chosen = {.host = {&ref_backend, 0}};
    *set = (device_set){.threads = options->threads > 0 ? options->threads : threads_available()};
    if (!choose(options, &chosen, error)) return false;
    for (int i = 0; i <= chosen.gpu_count; i++) {
        const choice next = i ? chosen.gpus[i - 1] : chosen.host;
        set->items[i] = next.backend->open(next.index, set->threads, error);
        if (!set->items[i]) return false;
        set->count++;
    }
    return true;
}

void devices_close(device_set *set) {
    for (int i = 0; i < set->count; i++) set->items[i]->backend->close(set->items[i]);
    set->count = 0;
}
