#include "hub/cache.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gguf/format.h"

#define SCHEME "hf:"

_Static_assert(INGOT_HUB_PATH_SIZE == PATH_MAX, "the public paths are filled in as PATH_MAX");

bool ingot_hub_is_name(const char *name) { return !strncmp(name, SCHEME, strlen(SCHEME)); }

/* The size of the OWNER, REPO or TYPE at `text`, or 0. A part is safe in a path and in a URL. */
static size_t part_size(const char *text) {
    const size_t size =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    return size <= HUB_PART_LIMIT && text[0] != '.' ? size : 0;
}

static bool parse_name(const char *name, hub_entry *entry) {
    if (!ingot_hub_is_name(name)) return false;
    const char *owner = name + strlen(SCHEME), *slash = owner + part_size(owner);
    if (slash == owner || *slash != '/') return false;
    const char *end = slash + 1 + part_size(slash + 1), *type = *end == ':' ? end + 1 : end;
    const size_t type_size = part_size(type);
    if (end == slash + 1 || type[type_size] || (*end && (*end != ':' || !type_size))) return false;
    snprintf(entry->repository, sizeof entry->repository, "%.*s", (int)(end - owner), owner);
    for (size_t i = 0; i <= type_size; i++) entry->type[i] = (char)toupper(type[i]);
    return true;
}

static bool fail_name(const char *name, ingot_error *error) {
    return FAIL(error, "%.300s: expected hf:OWNER/REPO or hf:OWNER/REPO:TYPE", name);
}

bool ingot_hub_check_name(const char *name, ingot_error *error) {
    hub_entry entry;
    return parse_name(name, &entry) || fail_name(name, error);
}

bool hub_entry_of(const char *name, hub_entry *entry, ingot_error *error) {
    char root[PATH_MAX];
    if (!parse_name(name, entry)) return fail_name(name, error);
    if (!file_cache_path(root, "hub-v1", error)) return FAIL_WITHIN(error, "%s", name);
    return file_path(entry->folder, error, "%s/%s", root, entry->repository);
}

const char *hub_entry_ref(const hub_entry *entry) {
    return entry->type[0] ? entry->type : HUB_REF_DEFAULT;
}

static bool is_complete(const char *path) {
    ingot_text stem = {path, 0};
    int index = 0, count = 0;
    if (!gguf_parse_shard_name(path, &stem.size, &index, &count)) return !access(path, F_OK);
    for (int i = 0; i < count; i++) {
        char shard[PATH_MAX];
        ingot_error unused;
        if (!gguf_shard_path(shard, stem, i, count, &unused) || access(shard, F_OK)) return false;
    }
    return true;
}

static bool ref_path(char path[PATH_MAX], const hub_entry *entry, const char *ref,
                     ingot_error *error) {
    return file_path(path, error, "%s/ref-%s", entry->folder, ref);
}

bool hub_read_ref(const hub_entry *entry, const char *ref, char path[PATH_MAX]) {
    char link[PATH_MAX], target[PATH_MAX];
    ingot_error unused;
    const ssize_t size =
        ref_path(link, entry, ref, &unused) ? readlink(link, target, sizeof target) : -1;
    const bool found = size > 0 &&
                       file_path(path, &unused, "%s/%.*s", entry->folder, (int)size, target) &&
                       is_complete(path);
    if (!found) path[0] = '\0';
    return found;
}

bool hub_write_ref(const hub_entry *entry, const char *ref, const char *path, ingot_error *error) {
    char link[PATH_MAX], temporary[PATH_MAX];
    if (!ref_path(link, entry, ref, error) || !ref_path(temporary, entry, "new", error)) {
        return false;
    }
    if (!path) return !unlink(link) || errno == ENOENT || FAIL_ERRNO(error, link);
    unlink(temporary);
    /* Relative, so that the cache can be moved or mounted elsewhere. */
    const char *target = path + strlen(entry->folder) + 1;
    return (!symlink(target, temporary) && !rename(temporary, link)) || FAIL_ERRNO(error, link);
}

bool hub_find_files(const hub_entry *entry, ingot_hub_files *files) {
    files->preset[0] = '\0';
    if (!hub_read_ref(entry, hub_entry_ref(entry), files->model)) {
        return hub_read_ref(entry, HUB_REF_ONLY_PRESET, files->preset);
    }
    hub_read_ref(entry, HUB_REF_PRESET, files->preset);
    return true;
}

bool ingot_hub_find(const char *name, ingot_hub_files *files, ingot_error *error) {
    hub_entry entry;
    if (!hub_entry_of(name, &entry, error)) return false;
    hub_find_files(&entry, files);
    return true;
}

int hub_lock(const hub_entry *entry, ingot_warnings warnings, ingot_error *error) {
    char path[PATH_MAX];
    if (!file_make_folder(entry->folder, error) ||
        !file_path(path, error, "%s/lock", entry->folder)) {
        return -1;
    }
    const int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock >= 0 && !flock(lock, LOCK_EX | LOCK_NB)) return lock;
    if (lock >= 0 && errno == EWOULDBLOCK) {
        warning_send(warnings, "waiting for another download of %s", entry->repository);
        if (!flock(lock, LOCK_EX)) return lock;
    }
    error_set(error, "%s: %s", path, strerror(errno));
    if (lock >= 0) close(lock);
    return -1;
}
