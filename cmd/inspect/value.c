/* --get: one bare value. */
#include <unistd.h>

#include "inspect/inspect.h"
#include "inspect/show.h"

void report_value(const inspection *self, const char *key) {
    const ingot_gguf_value *value = ingot_gguf_find(self->file, key);
    if (!value) cli_die("%s: has no key %s; without --get, every key is listed", self->path, key);
    ingot_text text;
    if (self->json || value->is_array) {
        cli_print_json(value_to_json(value));
    } else if (ingot_gguf_string(value, &text)) {
        cli_print_lines(stdout, isatty(STDOUT_FILENO), text);
        if (!text.size || text.data[text.size - 1] != '\n') putchar('\n');
    } else {
        show_brief_value(value);
        putchar('\n');
    }
}
