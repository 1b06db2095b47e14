/* The cache holds a folder for each repository, CACHE/hub-v1/OWNER/REPO, and in it:
 *
 *   0123456789abcdef/FILE   files that belong together, under a hash of their names and checksums
 *   ref-TYPE                a symbolic link to one of those files, made once all are complete
 *   lock                    held by whoever writes to the folder
 *
 * A complete file never changes, so reading takes no lock. */
#ifndef INGOT_HUB_CACHE_H
#define INGOT_HUB_CACHE_H

#include "base/file.h"
#include "ingot/hub.h"

/* A TYPE is kept in capitals, so these cannot be mistaken for one. */
#define HUB_REF_DEFAULT "default"
#define HUB_REF_CONVERTED "converted" /* the F16 file that other types are quantized from */
#define HUB_REF_PRESET "preset"
#define HUB_REF_ONLY_PRESET "only-preset"

enum { HUB_PART_LIMIT = 128 };

typedef struct {
    char repository[2 * HUB_PART_LIMIT + 2]; /* OWNER/REPO */
    char type[HUB_PART_LIMIT + 1];           /* empty if none was named */
    char folder[PATH_MAX];
} hub_entry;

bool hub_entry_of(const char *name, hub_entry *entry, ingot_error *error);

/* The ref that the entry's own TYPE goes by. */
const char *hub_entry_ref(const hub_entry *entry);

/* False, leaving `path` empty, unless the ref is there and so is its file, with every shard. */
bool hub_read_ref(const hub_entry *entry, const char *ref, char path[PATH_MAX]);

/* With the lock held. `path` is inside the entry's folder, or NULL to remove the ref. */
bool hub_write_ref(const hub_entry *entry, const char *ref, const char *path, ingot_error *error);

/* False if the cache has nothing for the entry. */
bool hub_find_files(const hub_entry *entry, ingot_hub_files *files);

/* Waits for the entry's lock. Returns a descriptor, whose closing releases it, or -1. */
int hub_lock(const hub_entry *entry, ingot_warnings warnings, ingot_error *error);

#endif
