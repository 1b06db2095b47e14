/* Models named hf:OWNER/REPO[:TYPE], and the cache that holds them. See ingot-pull(1). */
#ifndef INGOT_HUB_H
#define INGOT_HUB_H

#include "ingot/base.h"

enum { INGOT_HUB_PATH_SIZE = 4096 };

/* Paths in the cache. Either may be empty: some repositories hold only a preset. */
typedef struct {
    char model[INGOT_HUB_PATH_SIZE];  /* a GGUF file, or its first shard */
    char preset[INGOT_HUB_PATH_SIZE]; /* the repository's preset.ini */
} ingot_hub_files;

/* Whether `name` starts with "hf:". */
bool ingot_hub_is_name(const char *name);
/* Fails unless `name` is well formed. */
bool ingot_hub_check_name(const char *name, ingot_error *error);

/* Looks only in the cache, and does not need libcurl. Both paths are empty if it lacks `name`. */
bool ingot_hub_find(const char *name, ingot_hub_files *files, ingot_error *error);

typedef struct {
    const char *endpoint;  /* NULL or empty is the public hub */
    const char *token;     /* NULL or empty for none; sent to the endpoint's host only */
    const char *ca_file;   /* NULL or empty is the system's certificates */
    const char *ca_folder; /* likewise */
    bool offline;          /* fail where the network would be needed */
    bool update;           /* ask the hub even about a name in the cache */
    int retries;           /* of a request that fails without making progress */
    float retry_seconds;   /* the first wait, which doubles */
    ingot_warnings warnings;
    /* Unless NULL, is told of each long stage, and returns where that stage's progress goes. */
    ingot_progress (*begin_stage)(const char *label);
} ingot_hub_options;

/* Reads HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE, CURL_CA_BUNDLE, SSL_CERT_FILE and SSL_CERT_DIR. */
ingot_hub_options ingot_default_hub_options(void);

/* Downloads, converts and quantizes whatever the cache lacks. Processes may call it at once. */
bool ingot_hub_pull(const char *name, const ingot_hub_options *options, ingot_hub_files *files,
                    ingot_error *error);

#endif
