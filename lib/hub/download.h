/* Bringing sets of files into the cache, resumed and verified. The entry's lock must be held. */
#ifndef INGOT_HUB_DOWNLOAD_H
#define INGOT_HUB_DOWNLOAD_H

#include "hub/cache.h"
#include "hub/listing.h"

typedef struct {
    const hub_entry *entry;
    const ingot_hub_options *options;
    hub_client *client;
} hub_job;

/* Announces a stage to the options' begin_stage. The function that it returns may be NULL. */
ingot_progress hub_begin_stage(const hub_job *job, const char *verb, const char *name);

bool hub_set_folder(const hub_job *job, const hub_set *set, char folder[PATH_MAX],
                    ingot_error *error);

/* Downloads the files that `folder` lacks. Each keeps only the last part of its path. */
bool hub_download(const hub_job *job, const hub_set *set, const char *folder, ingot_error *error);

#endif
