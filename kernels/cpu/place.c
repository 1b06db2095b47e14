#include "cpu/place.h"

#include <string.h>

/* A panel's bytes in the stream of heads, and in each of `streams` others. */
typedef struct {
    size_t head, codes;
    int streams;
} extent;

static extent chunk_extent(const cpu_kernels *kernels, const panel_format *format, int columns) {
    const size_t whole = chunk_bytes(format, columns) * kernels->panel_rows;
    if (!kernels->most_streams) return (extent){whole, 0, 0};
    const size_t head = chunk_head_bytes(format, columns) * kernels->panel_rows;
    const int streams = stream_count(kernels->most_streams, kernels->panel_rows, format->bits);
    return (extent){head, (unsigned)(whole - head) / streams, streams};
}

static extent panel_extent(const cpu_kernels *kernels, const panel_format *format, int columns) {
    const extent full = chunk_extent(kernels, format, CHUNK_COLUMNS);
    const int chunks = columns / CHUNK_COLUMNS, rest = columns % CHUNK_COLUMNS;
    const extent last = rest ? chunk_extent(kernels, format, rest) : (extent){0};
    return (extent){chunks * full.head + last.head, chunks * full.codes + last.codes, full.streams};
}

static size_t stream_bytes(extent panel, size_t count) {
    return panel.streams ? panel.codes * count + STREAM_GAP : 0;
}

size_t place_bytes(const cpu_kernels *kernels, const panel_format *format, int columns,
                   size_t count) {
    const extent panel = panel_extent(kernels, format, columns);
    return panel.streams * stream_bytes(panel, count) + panel.head * count;
}

panel_series place_series(const cpu_kernels *kernels, const panel_format *format, int columns,
                          uint8_t *memory, size_t count) {
    const extent panel = panel_extent(kernels, format, columns);
    const size_t stream = stream_bytes(panel, count);
    return (panel_series){
        {memory + panel.streams * stream, memory, stream}, panel.head, panel.codes};
}

static void copy(bool is_writing, uint8_t *place, uint8_t *room, size_t size) {
    memcpy(is_writing ? place : room, is_writing ? room : place, size);
}

/* Moves past a chunk, and copies it from or to `room` if it is split. */
static inline void pass_chunk(const cpu_kernels *kernels, const panel_format *format, int columns,
                              bool is_writing, uint8_t *room, panel_place *panel) {
    const extent chunk = chunk_extent(kernels, format, columns);
    const panel_place from = *panel;
    panel->head += chunk.head, panel->codes += chunk.codes;
    if (!chunk.streams) return;
    const size_t turn = turn_bytes(chunk.streams, kernels->panel_rows, format->bits);
    copy(is_writing, from.head, room, chunk.head);
    room += chunk.head;
    for (size_t at = 0; at < chunk.codes; at += turn)
        for (int stream = 0; stream < chunk.streams; stream++)
            for (size_t line = at; line < at + turn; line += LINE_BYTES, room += LINE_BYTES)
                copy(is_writing, from.codes + stream * from.stream_bytes + line, room, LINE_BYTES);
}

void place_write(const cpu_kernels *kernels, const panel_format *format, int columns,
                 chunk_room *room, panel_place *panel) {
    pass_chunk(kernels, format, columns, true, room->bytes, panel);
}

void place_read_row(const cpu_kernels *kernels, const panel_format *format, panel_place panel,
                    int columns, int row, float *out) {
    for (int first = 0; first < columns; first += CHUNK_COLUMNS) {
        const int some = MIN_OF(CHUNK_COLUMNS, columns - first);
        chunk_room room;
        const uint8_t *chunk = place_whole(&panel, &room);
        pass_chunk(kernels, format, some, false, room.bytes, &panel);
        kernels->read_row(format, chunk, some, row, out + first);
    }
}
