#include "cpu/matrix.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "cpu/pack.h"
#include "ref/host.h"

enum {
    /* Fresh memory costs more than one short step does, so small models put off their copy. */
    MOST_DEFERRED_BYTES = 512 << 20,
    BATCH_BYTES = 2 << 20 /* packed by one thread, before it drops the file's pages */
};

typedef struct {
    const cpu_kernels *kernels;
    const cpu_matrix *matrix;
    size_t batch_panels;
} packing;

static pack_source panel_source(const cpu_kernels *kernels, const weight *source, int stack,
                                int panel) {
    const int first = panel * kernels->panel_rows;
    return (pack_source){.type = source->type,
                         .data = source->data + stack * source->stride + first * source->row_bytes,
                         .row_bytes = source->row_bytes,
                         .rows = MIN_OF(kernels->panel_rows, source->rows - first),
                         .columns = source->columns};
}

/* Dropped pages of a file mapping come back if they are read again. */
static void drop_pages(const uint8_t *start, const uint8_t *end) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    start -= (uintptr_t)start % page;
    madvise((void *)start, (size_t)(end - start), MADV_DONTNEED);
}

static void pack_batch(void *context, size_t batch, int thread) {
    (void)thread;
    const packing *job = context;
    const cpu_matrix *matrix = job->matrix;
    const size_t first = batch * job->batch_panels,
                 all = (size_t)matrix->panels * matrix->source.count;
    const uint8_t *start = NULL, *end = NULL;
    for (size_t index = first; index < MIN_OF(all, first + job->batch_panels); index++) {
        const pack_source source =
            panel_source(job->kernels, &matrix->source, (int)(index / matrix->panels),
                         (int)(index % matrix->panels));
        pack_panel(job->kernels, &matrix->format, &source,
                   (uint8_t *)matrix->packed->host + index * matrix->panel_bytes);
        if (!start) start = source.data;
        end = source.data + source.rows * source.row_bytes;
    }
    if (matrix->source.is_mapped) drop_pages(start, end);
}

void matrix_settle(cpu_device *cpu, cpu_matrix *matrix) {
    if (matrix->state != MATRIX_DEFERRED) return;
    const size_t panels = (size_t)matrix->panels * matrix->source.count;
    const size_t share = DIVIDE_UP(panels, (size_t)threads_count(cpu->pool));
    packing job = {cpu->kernels, matrix,
                   MIN_OF(share, DIVIDE_UP(BATCH_BYTES, matrix->panel_bytes))};
    threads_for_each(cpu->pool, DIVIDE_UP(panels, job.batch_panels), pack_batch, &job);
    matrix->state = MATRIX_PACKED;
}

cpu_matrix *matrix_load(cpu_device *cpu, const weight *source, ingot_error *error) {
    panel_format format;
    if (!pack_format(cpu->kernels, source->type, &format)) {
        error_set(error, "%s: the CPU cannot multiply by this type", source->name);
        return NULL;
    }
    cpu_matrix *matrix = memory_new(1, sizeof *matrix, error);
    if (!matrix) return NULL;
    *matrix = (cpu_matrix){.source = *source,
                           .format = format,
                           .panels = DIVIDE_UP(source->rows, cpu->kernels->panel_rows),
                           .panel_bytes = pack_panel_bytes(cpu->kernels, &format, source->columns),
                           .state = MATRIX_UNPACKED};
    const size_t bytes = matrix->panel_bytes * matrix->panels * source->count;
    const uint64_t room = cpu->base.info.free_bytes - cpu->base.info.free_bytes / 16;
    if (room && cpu->packed_bytes + bytes > room) return matrix;

    matrix->packed = cpu_allocate(&cpu->base, bytes, error);
    if (!matrix->packed) {
        free(matrix);
        return NULL;
    }
    matrix->state = MATRIX_DEFERRED;
    cpu->packed_bytes += bytes;
    if (pack_is_cheap(source->type) && cpu->deferred_bytes + bytes <= MOST_DEFERRED_BYTES)
        cpu->deferred_bytes += bytes;
    else
        matrix_settle(cpu, matrix);
    return matrix;
}

void matrix_free(cpu_device *cpu, cpu_matrix *matrix) {
    if (matrix->packed) cpu->packed_bytes -= matrix->packed->size;
    host_release(&cpu->base, matrix->packed);
    free(matrix);
}

const uint8_t *matrix_panel(const cpu_kernels *kernels, const cpu_matrix *matrix, int stack,
                            int panel, uint8_t *spare) {
    if (matrix->state == MATRIX_PACKED) {
        const size_t index = (size_t)stack * matrix->panels + panel;
        return (const uint8_t *)matrix->packed->host + index * matrix->panel_bytes;
    }
    const pack_source source = panel_source(kernels, &matrix->source, stack, panel);
    pack_panel(kernels, &matrix->format, &source, spare);
    return spare;
}
