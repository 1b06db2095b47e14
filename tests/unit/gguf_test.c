/* The writer's streaming contract, and the reader on every prefix of a file. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/file.h"
#include "ingot/gguf.h"

static const float weights[11] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
static char folder[] = "/tmp/ingot-gguf-XXXXXX", path[PATH_MAX];
static ingot_error error;

static ingot_gguf_writer *begin(void) {
    ingot_gguf_writer *writer = ingot_gguf_writer_create(&error);
    ingot_gguf_set_u32(writer, "n", 1);
    ingot_gguf_set_array(writer, "words", INGOT_GGUF_STRING, (ingot_text[]){{"", 0}, {"a\0b", 3}},
                         2);
    ingot_gguf_set_u32(writer, "n", 2);
    ingot_gguf_declare(writer, ingot_text_of("a"), INGOT_F32, 1, (int64_t[]){3});
    ingot_gguf_declare(writer, ingot_text_of("empty"), INGOT_F32, 1, (int64_t[]){0});
    ingot_gguf_declare(writer, ingot_text_of("b"), INGOT_F32, 2, (int64_t[]){4, 2});
    assert_true(ingot_gguf_begin(writer, path, NULL, &error));
    return writer;
}

static uint64_t write_in_pieces(size_t piece) {
    ingot_gguf_writer *writer = begin();
    for (size_t at = 0; at < sizeof weights; at += piece) {
        const size_t size = at + piece < sizeof weights ? piece : sizeof weights - at;
        assert_true(ingot_gguf_write(writer, (const char *)weights + at, size, &error));
    }
    assert_true(ingot_gguf_finish(writer, &error));
    const uint64_t size = ingot_gguf_writer_size(writer);
    ingot_gguf_writer_free(writer);
    return size;
}

static void pieces_may_cross_tensors(void **state) {
    (void)state;
    for (size_t piece = 1; piece <= sizeof weights; piece += 6) {
        const uint64_t size = write_in_pieces(piece);
        ingot_gguf *file = ingot_gguf_open(path, 0, &error);
        assert_non_null(file);
        assert_int_equal(ingot_gguf_shard_at(file, 0).size, size);
        assert_memory_equal(ingot_gguf_find_tensor(file, "a")->data, weights, 12);
        assert_memory_equal(ingot_gguf_find_tensor(file, "b")->data, weights + 3, 32);
        int64_t number = 0;
        assert_true(ingot_gguf_integer(ingot_gguf_find(file, "n"), 0, &number));
        assert_int_equal(number, 2);
        ingot_gguf_close(file);
    }
}

static void every_prefix_is_cut_off(void **state) {
    (void)state;
    for (off_t size = (off_t)write_in_pieces(sizeof weights) - 1; size > 0; size--) {
        assert_int_equal(truncate(path, size), 0);
        assert_null(ingot_gguf_open(path, 0, &error));
        assert_non_null(strstr(error.message, "is cut off"));
    }
}

static void too_few_or_too_many_bytes_leave_no_file(void **state) {
    (void)state;
    unlink(path);
    ingot_gguf_writer *writer = begin();
    assert_true(ingot_gguf_write(writer, weights, 13, &error));
    assert_false(ingot_gguf_finish(writer, &error));
    assert_string_equal(error.message, "tensor b was not written in full");
    assert_false(ingot_gguf_write(writer, weights, 32, &error));
    ingot_gguf_writer_free(writer);
    assert_int_equal(access(path, F_OK), -1);
}

static void room_is_checked_first(void **state) {
    (void)state;
    assert_null(file_output_create(path, UINT64_C(1) << 62, &error));
    assert_non_null(strstr(error.message, "no room"));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(pieces_may_cross_tensors),
                                       cmocka_unit_test(every_prefix_is_cut_off),
                                       cmocka_unit_test(too_few_or_too_many_bytes_leave_no_file),
                                       cmocka_unit_test(room_is_checked_first)};
    if (!mkdtemp(folder) || !file_path(path, &error, "%s/a.gguf", folder)) return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    return rmdir(folder) || failures;
}
