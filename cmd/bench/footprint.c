#include "bench/footprint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* 0 where the kernel does not say. */
static int64_t status_bytes(const char *field) {
    FILE *status = fopen("/proc/self/status", "r");
    if (!status) return 0;
    int64_t kibibytes = 0;
    for (char line[256]; fgets(line, sizeof line, status);) {
        if (!strncmp(line, field, strlen(field)))
            kibibytes = strtoll(line + strlen(field), NULL, 10);
    }
    fclose(status);
    return kibibytes * 1024;
}

footprint footprint_start(void) {
    int64_t resident = status_bytes("VmRSS:");
    return (footprint){.held = resident, .peak = resident};
}

void footprint_begin(footprint *self) {
    /* Lowers the kernel's high-water mark to what is resident. Without it, peaks are overstated. */
    FILE *control = fopen("/proc/self/clear_refs", "w");
    if (control) {
        fputs("5", control);
        fclose(control);
    }
    self->before = status_bytes("VmRSS:");
}

void footprint_end(footprint *self) {
    int64_t resident = status_bytes("VmRSS:"), highest = status_bytes("VmHWM:");
    self->peak = MAX_OF(self->peak, self->held + MAX_OF(highest, resident) - self->before);
    self->held += resident - self->before;
}
