/* GET requests to the hub, with retries. The only file that calls libcurl is http.c. */
#ifndef INGOT_HUB_HTTP_H
#define INGOT_HUB_HTTP_H

#include "ingot/hub.h"

typedef struct hub_client hub_client;

/* `options` must outlive the client. */
hub_client *hub_client_create(const ingot_hub_options *options, ingot_error *error);
void hub_client_free(hub_client *client);

typedef struct hub_request hub_request;
struct hub_request {
    const char *path;  /* after the endpoint's slash, not yet escaped */
    const char *query; /* with its '?', or empty */
    bool resumes;      /* ask only for what follows `received` */
    uint64_t received; /* bytes of the body held so far, which hub_get keeps up to date */
    bool (*restart)(hub_request *request, ingot_error *error); /* drops those bytes */
    bool (*append)(hub_request *request, const char *data, size_t size, ingot_error *error);
    void *context;
    char next_query[2048]; /* on return: the query of the next page, or empty */
};

bool hub_get(hub_client *client, hub_request *request, ingot_error *error);

#endif
