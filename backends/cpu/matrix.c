#include "cpu/matrix.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "cpu/pack.h"
#include "ref/host.h"

enum {
    /* Fresh memory costs more than one short step does, so small models put off their copy. */
    MOST_DEFERRED_BYTES = 512 << 20,
    SMALLEST_SLAB = 32 << 20, /* each leaves part of a huge page unused */
    LARGEST_SLAB = 512 << 20,
    /* The system may map this much of a file around one page that is read, dropped pages included.
     */
    FAULT_REACH = 2 << 20,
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

static size_t all_panels(const cpu_matrix *matrix) {
    return (size_t)matrix->panels * matrix->source.count;
}

static const uint8_t *end_of(const weight *source) {
    return source->data + (source->count - 1) * source->stride + source->rows * source->row_bytes;
}

/* Drops the matrix's pages from `first` to `end`, except those that it shares with its neighbours.
 */
static void drop_pages(const cpu_matrix *matrix, uintptr_t first, uintptr_t end) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    first = MAX_OF(first, ROUND_UP((uintptr_t)matrix->source.data, page));
    end = MIN_OF(end, (uintptr_t)end_of(&matrix->source) / page * page);
    if (matrix->source.is_mapped && first < end) file_drop_pages((uint8_t *)first, (uint8_t *)end);
}

/* Drops whatever reading `source` may have brought back of packed matrices. */
static void drop_around(const cpu_device *cpu, const weight *source) {
    for (const cpu_matrix *matrix = cpu->matrices; matrix; matrix = matrix->earlier) {
        if (matrix->state == MATRIX_PACKED)
            drop_pages(matrix, (uintptr_t)source->data - FAULT_REACH,
                       (uintptr_t)end_of(source) + FAULT_REACH);
    }
}

void matrix_map_vector(const cpu_device *cpu, const weight *vector) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), size = weight_bytes(vector);
    for (size_t at = 0; at < size + page - 1 && size; at += page)
        (void)*(const volatile uint8_t *)(vector->data + MIN_OF(at, size - 1));
    drop_around(cpu, vector);
}

static void pack_batch(void *context, size_t batch, int thread) {
    (void)thread;
    const packing *job = context;
    const cpu_matrix *matrix = job->matrix;
    const size_t first = batch * job->batch_panels, all = all_panels(matrix);
    const uint8_t *start = NULL, *end = NULL;
    for (size_t index = first; index < MIN_OF(all, first + job->batch_panels); index++) {
        const pack_source source =
            panel_source(job->kernels, &matrix->source, (int)(index / matrix->panels),
                         (int)(index % matrix->panels));
        pack_panel(job->kernels, &matrix->format, &source, place_panel(&matrix->packed, index));
        if (!start) start = source.data;
        end = source.data + source.rows * source.row_bytes;
    }
    drop_pages(matrix, (uintptr_t)start - 4 * FAULT_REACH, (uintptr_t)end);
}

void matrix_settle(cpu_device *cpu, cpu_matrix *matrix) {
    if (matrix->state != MATRIX_DEFERRED) return;
    const size_t panels = all_panels(matrix);
    const size_t share = DIVIDE_UP(panels, (size_t)threads_count(cpu->pool));
    packing job = {cpu->kernels, matrix,
                   MIN_OF(share, DIVIDE_UP(BATCH_BYTES, matrix->panel_bytes))};
    threads_for_each(cpu->pool, DIVIDE_UP(panels, job.batch_panels), pack_batch, &job);
    matrix->state = MATRIX_PACKED;
    drop_around(cpu, &matrix->source);
}

static size_t packed_bytes(const cpu_device *cpu, const cpu_matrix *matrix) {
    return ROUND_UP(
        place_bytes(cpu->kernels, &matrix->format, matrix->source.columns, all_panels(matrix)),
        128);
}

/* Slabs grow with the model, which bounds both their number and the address space left unused. */
static bool take_memory(cpu_device *cpu, cpu_matrix *matrix, ingot_error *error) {
    const size_t bytes = packed_bytes(cpu, matrix);
    if (!cpu->slab || bytes > cpu->slab->buffer->size - cpu->slab->used) {
        const size_t size = MAX_OF(SMALLEST_SLAB, MIN_OF(LARGEST_SLAB, cpu->packed_bytes));
        matrix_slab *slab = memory_new(1, sizeof *slab, error);
        if (slab) slab->buffer = cpu_allocate(&cpu->base, MAX_OF(bytes, size), error);
        if (!slab || !slab->buffer) {
            free(slab);
            return false;
        }
        cpu->slab = slab;
    }
    matrix->slab = cpu->slab;
    matrix->packed =
        place_series(cpu->kernels, &matrix->format, matrix->source.columns,
                     (uint8_t *)cpu->slab->buffer->host + cpu->slab->used, all_panels(matrix));
    cpu->slab->used += bytes;
    cpu->slab->matrices++;
    cpu->packed_bytes += bytes;
    return true;
}

cpu_matrix *matrix_load(cpu_device *cpu, const weight *source, ingot_error *error) {
    panel_format format;
    if (!pack_format(cpu->kernels, source->type, source->is_fine, &format)) {
        error_set(error, "%s: the CPU cannot multiply by this type", source->name);
        return NULL;
    }
    cpu_matrix *matrix = memory_new(1, sizeof *matrix, error);
    if (!matrix) return NULL;
    *matrix = (cpu_matrix){.source = *source,
                           .format = format,
                           .panels = DIVIDE_UP(source->rows, cpu->kernels->panel_rows),
                           .panel_bytes = place_bytes(cpu->kernels, &format, source->columns, 1),
                           .state = MATRIX_UNPACKED};
    const size_t bytes = packed_bytes(cpu, matrix);
    const uint64_t room = cpu->base.info.free_bytes - cpu->base.info.free_bytes / 16;
    if (room && cpu->packed_bytes + bytes > room) {
        cpu->lacks_room = true;
        return matrix;
    }

    if (!take_memory(cpu, matrix, error)) {
        free(matrix);
        return NULL;
    }
    matrix->state = MATRIX_DEFERRED;
    matrix->earlier = cpu->matrices;
    cpu->matrices = matrix;
    if (pack_is_cheap(source->type) && cpu->deferred_bytes + bytes <= MOST_DEFERRED_BYTES)
        cpu->deferred_bytes += bytes;
    else
        matrix_settle(cpu, matrix);
    return matrix;
}

void matrix_free(cpu_device *cpu, cpu_matrix *matrix) {
    matrix_slab *slab = matrix->slab;
    if (slab) {
        cpu_matrix **link = &cpu->matrices;
        while (*link != matrix) link = &(*link)->earlier;
        *link = matrix->earlier;
        cpu->packed_bytes -= packed_bytes(cpu, matrix);
    }
    if (slab && --slab->matrices == 0) {
        if (cpu->slab == slab) cpu->slab = NULL;
        host_release(&cpu->base, slab->buffer);
        free(slab);
    }
    free(matrix);
}

panel_place matrix_pack_panel(const cpu_kernels *kernels, const cpu_matrix *matrix, int stack,
                              int panel, uint8_t *spare) {
    const pack_source source = panel_source(kernels, &matrix->source, stack, panel);
    const panel_place place =
        place_series(kernels, &matrix->format, source.columns, spare, 1).first;
    pack_panel(kernels, &matrix->format, &source, place);
    return place;
}
