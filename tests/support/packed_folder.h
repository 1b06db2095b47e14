/* A Hugging Face folder packed into one file, as the converter's fuzz cases are. Its files are
 * separated by the line "--next--", in a fixed order, and an empty one is left out. */
#ifndef INGOT_TESTS_PACKED_FOLDER_H
#define INGOT_TESTS_PACKED_FOLDER_H

#include <stddef.h>
#include <stdint.h>

void packed_folder_write(const char *folder, const uint8_t *data, size_t size);
void packed_folder_empty(const char *folder);

#endif
