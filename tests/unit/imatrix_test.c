/* Writing an importance matrix and reading it back. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "quant/imatrix.h"

#include <cmocka.h>

static void an_unused_expert_survives_a_round_trip(void **unused) {
    (void)unused;
    const float sums[] = {0, 0, 8, 2}, counts[] = {0, 4}, means[] = {0, 0, 2, 0.5f};
    ingot_error error;
    ingot_importance *made = calloc(1, sizeof *made);
    assert_true(imatrix_add(made, ingot_text_of("experts"), 2, 2, sums, counts, &error));
    assert_true(imatrix_set_dataset(made, ingot_text_of("text"), &error) &&
                imatrix_sort(made, &error));
    char path[] = "/tmp/ingot-imatrix-XXXXXX";
    close(mkstemp(path));
    assert_true(imatrix_write(made, path, NULL, &error));
    ingot_importance *back = ingot_importance_read(path, &error);
    unlink(path);
    assert_non_null(back);
    const imatrix_entry *entry = imatrix_find(back, ingot_text_of("experts"));
    assert_memory_equal(entry->means, means, sizeof means);
    assert_memory_equal(entry->counts, counts, sizeof counts);
    assert_string_equal(back->dataset, "text");
    assert_null(imatrix_find(back, ingot_text_of("expert")));
    ingot_importance_free(back);
    ingot_importance_free(made);
}

static void a_nan_names_its_entry(void **unused) {
    (void)unused;
    const float sum = NAN, count = 1;
    ingot_error error;
    ingot_importance *made = calloc(1, sizeof *made);
    assert_false(imatrix_add(made, ingot_text_of("spoilt"), 1, 1, &sum, &count, &error));
    assert_non_null(strstr(error.message, "spoilt"));
    ingot_importance_free(made);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unused_expert_survives_a_round_trip),
        cmocka_unit_test(a_nan_names_its_entry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
