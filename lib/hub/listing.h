/* The files in a repository, and choosing among them. */
#ifndef INGOT_HUB_LISTING_H
#define INGOT_HUB_LISTING_H

#include "hub/http.h"

typedef struct {
    char *
        path; /* relative, with no empty part, no part that starts with a dot and no control code */
    uint64_t size;
    char checksum[65]; /* 64 digits of SHA-256, 40 of Git's SHA-1, or empty */
} hub_file;

typedef struct {
    hub_file *files;
    size_t count, capacity;
} hub_listing;

/* Start from {0}, and free it whatever the result. Files with other paths than the above are left
 * out. */
bool hub_list(hub_client *client, const char *repository, hub_listing *listing, ingot_error *error);
void hub_listing_free(hub_listing *listing);
const hub_file *hub_listed(const hub_listing *listing, const char *path);

/* Files of a listing that are downloaded together. Start from {0} and free `files`. */
typedef struct {
    const hub_file **files;
    size_t count, capacity;
} hub_set;

/* Counts the GGUF models whose path has `type` as a whole word (all, if it is NULL), and gives the
 * one with the shortest path, or that model's first shard. */
size_t hub_match_gguf(const hub_listing *listing, const char *type, const hub_file **best);

/* Adds `first` and its other shards. */
bool hub_choose_shards(const hub_listing *listing, const hub_file *first, hub_set *set,
                       ingot_error *error);

bool hub_has_safetensors(const hub_listing *listing);
/* Adds what ingot_convert reads. */
bool hub_choose_safetensors(const hub_listing *listing, hub_set *set, ingot_error *error);

/* Says what the repository has instead of a GGUF file of `type`. */
void hub_explain_no_match(const hub_listing *listing, const char *type, ingot_error *error);

#endif
