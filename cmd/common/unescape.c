#include "common/unescape.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/cli.h"

ingot_bytes cli_unescape(const char *text) {
    static const char letters[] = "nrt'\"\\", meanings[] = "\n\r\t'\"\\";
    size_t capacity = strlen(text) + 1;
    ingot_bytes result = {cli_allocate(capacity, 1), 0, capacity};
    for (const char *at = text; *at; at++) {
        char byte = *at;
        const char *letter = byte == '\\' && at[1] ? strchr(letters, at[1]) : NULL;
        if (letter) {
            byte = meanings[letter - letters];
            at++;
        } else if (byte == '\\' && at[1] == 'x' && isxdigit((uint8_t)at[2]) &&
                   isxdigit((uint8_t)at[3])) {
            byte = (char)strtol((char[]){at[2], at[3], '\0'}, NULL, 16);
            at += 3;
        }
        result.data[result.size++] = byte;
    }
    return result;
}
