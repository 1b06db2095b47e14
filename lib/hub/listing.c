/* Reading the hub's list of a repository's files, a page at a time. */
#include "hub/listing.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"

enum { MAX_PAGE_BYTES = 16 << 20, MAX_PAGES = 200, MAX_FILES = 100000, MAX_PATH_BYTES = 1024 };

static bool restart_page(hub_request *request, ingot_error *error) {
    (void)error;
    ingot_bytes_free(request->context);
    return true;
}

static bool append_to_page(hub_request *request, const char *data, size_t size,
                           ingot_error *error) {
    if (request->received + size > MAX_PAGE_BYTES) {
        return FAIL(error, "a page of its file list is past the limit of %d MiB",
                    MAX_PAGE_BYTES >> 20);
    }
    return ingot_bytes_append(request->context, data, size, error);
}

static bool is_plain_path(const char *path) {
    const size_t size = strlen(path);
    if (size > MAX_PATH_BYTES) return false;
    for (size_t i = 0; i <= size; i++) {
        const unsigned char byte = (unsigned char)path[i];
        const bool starts_part = !i || path[i - 1] == '/';
        if (starts_part && (byte == '.' || byte == '/' || !byte)) return false;
        if (byte && (byte < ' ' || byte == 0x7f)) return false;
    }
    return true;
}

static bool add_file(hub_listing *listing, json_t *item, ingot_error *error) {
    const char *type = NULL, *path = NULL;
    json_int_t size = 0;
    if (json_unpack(item, "{s:s, s:s, s?I}", "type", &type, "path", &path, "size", &size) ||
        size < 0) {
        return FAIL(error, "the hub's file list has an entry with no type, path or size");
    }
    if (strcmp(type, "file") || !is_plain_path(path)) return true;
    if (listing->count == MAX_FILES)
        return FAIL(error, "has more than the limit of %d files", MAX_FILES);
    if (!memory_reserve(&listing->files, &listing->capacity, listing->count + 1,
                        sizeof *listing->files, error)) {
        return false;
    }
    hub_file file = {.path = strdup(path), .size = (uint64_t)size};
    if (!file.path) return FAIL(error, "out of memory");

    /* For a large file, the plain "oid" is that of its LFS pointer. */
    json_t *large = json_object_get(item, "lfs");
    const size_t digits = json_is_object(large) ? 64 : 40;
    const char *checksum = json_string_value(json_object_get(digits == 64 ? large : item, "oid"));
    if (checksum && strspn(checksum, "0123456789abcdef") == digits)
        memcpy(file.checksum, checksum, digits);
    listing->files[listing->count++] = file;
    return true;
}

static bool add_page(hub_listing *listing, const ingot_bytes *page, ingot_error *error) {
    json_t *items = json_loadb(page->data, page->size, 0, NULL);
    bool ok = json_is_array(items) ||
              FAIL(error, "the answer is not a list of files; check HF_ENDPOINT and any proxy");
    for (size_t i = 0; ok && i < json_array_size(items); i++) {
        ok = add_file(listing, json_array_get(items, i), error);
    }
    json_decref(items);
    return ok;
}

bool hub_list(hub_client *client, const char *repository, hub_listing *listing,
              ingot_error *error) {
    char path[PATH_MAX], query[PATH_MAX] = "?recursive=true";
    if (!file_path(path, error, "api/models/%s/tree/main", repository)) return false;
    for (int pages = 0; query[0]; pages++) {
        if (pages == MAX_PAGES)
            return FAIL(error, "its file list is past the limit of %d pages", MAX_PAGES);
        ingot_bytes page = {0};
        hub_request request = {.path = path,
                               .query = query,
                               .restart = restart_page,
                               .append = append_to_page,
                               .context = &page};
        const bool ok = hub_get(client, &request, error) && add_page(listing, &page, error);
        ingot_bytes_free(&page);
        if (!ok) return false;
        snprintf(query, sizeof query, "%s", request.next_query);
    }
    return true;
}

void hub_listing_free(hub_listing *listing) {
    for (size_t i = 0; i < listing->count; i++) free(listing->files[i].path);
    free(listing->files);
}

const hub_file *hub_listed(const hub_listing *listing, const char *path) {
    for (size_t i = 0; i < listing->count; i++) {
        if (!strcmp(listing->files[i].path, path)) return &listing->files[i];
    }
    return NULL;
}
