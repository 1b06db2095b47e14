/* Building and comparing paths, and the folders that they name. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

bool file_is_same(const char *first, const char *second) {
    struct stat a, b;
    return !stat(first, &a) && !stat(second, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool file_path(char path[PATH_MAX], ingot_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int size = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return size < PATH_MAX || FAIL(error, "%.200s...: the path is too long", path);
}

const char *file_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool file_make_folder(const char *path, ingot_error *error) {
    char partial[PATH_MAX];
    if (!file_path(partial, error, "%s/", path)) return false;
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(partial, 0777) && errno != EEXIST) return FAIL_ERRNO(error, partial);
        *slash = '/';
    }
    return true;
}

bool file_cache_path(char path[PATH_MAX], const char *name, ingot_error *error) {
    static const char *const roots[][2] = {
        {"INGOT_CACHE", ""}, {"XDG_CACHE_HOME", "/ingot"}, {"HOME", "/.cache/ingot"}};
    for (size_t i = 0; i < sizeof roots / sizeof *roots; i++) {
        const char *root = getenv(roots[i][0]);
        if (root && *root) return file_path(path, error, "%s%s/%s", root, roots[i][1], name);
    }
    return FAIL(error, "there is no folder for the cache; set INGOT_CACHE");
}
