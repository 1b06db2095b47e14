#include "hub/http.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "base/memory.h"

#define PUBLIC_HUB "https://huggingface.co"

enum {
    CONNECT_SECONDS = 15,
    STALL_SECONDS = 60,
    MAX_WAIT_SECONDS = 300,
    MAX_REDIRECTS = 10,
    BUFFER_BYTES = 512 << 10
};

struct hub_client {
    const ingot_hub_options *options;
    CURL *curl;
    struct curl_slist *headers;
    char endpoint[PATH_MAX]; /* without a final slash */
    char curl_message[CURL_ERROR_SIZE];
    bool was_answered; /* the network has worked at least once */
};

/* One try at a request. */
typedef struct {
    hub_client *client;
    hub_request *request;
    ingot_error *error;
    uint64_t range_start;  /* from Content-Range */
    char explanation[200]; /* from X-Error-Message */
    long limit_seconds;    /* from RateLimit: until the quota is renewed */
    bool has_body, sink_failed;
} attempt;

static bool is_set(const char *text) { return text && *text; }

static long status_of(const hub_client *client) {
    long status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* What follows `prefix`, in any case, or NULL. */
static const char *after(const char *line, const char *prefix) {
    return strncasecmp(line, prefix, strlen(prefix)) ? NULL : line + strlen(prefix);
}

/* Only the query of the link is kept, so that the token cannot be led to another host, and a mirror
 * that passes on the public hub's links still works. */
static void read_link(const char *value, hub_request *request) {
    const char *end = strstr(value, ">; rel=\"next\"");
    const char *start = end ? memrchr(value, '<', (size_t)(end - value)) : NULL;
    const char *query = start ? memchr(start, '?', (size_t)(end - start)) : NULL;
    if (!query) return;
    snprintf(request->next_query, sizeof request->next_query, "%.*s", (int)(end - query), query);
}

/* The value is "api";r=0;t=55, with the requests that remain and the seconds until more may. */
static long read_rate_limit(const char *value) {
    const char *fields = strchr(value, ';');
    char seconds[10];
    const bool is_spent = fields && sscanf(fields, "; r = 0 ; t = %9[0-9]", seconds) == 1;
    return is_spent ? strtol(seconds, NULL, 10) : 0;
}

static size_t on_header(char *data, size_t unit, size_t count, void *context) {
    attempt *current = context;
    char line[4096];
    snprintf(line, sizeof line, "%.*s", (int)(unit * count), data);
    line[strcspn(line, "\r\n")] = '\0';
    const char *link = after(line, "link:"), *range = after(line, "content-range: bytes ");
    const char *explanation = after(line, "x-error-message: "), *limit = after(line, "ratelimit:");
    if (limit) current->limit_seconds = read_rate_limit(limit);
    if (link) read_link(link, current->request);
    if (range) current->range_start = strtoull(range, NULL, 10);
    if (explanation)
        snprintf(current->explanation, sizeof current->explanation, " (%.190s)", explanation);
    return unit * count;
}

static bool begin_body(attempt *current) {
    hub_request *request = current->request;
    current->has_body = true;
    if (status_of(current->client) == 206) {
        return current->range_start == request->received ||
               FAIL(current->error, "the server sent another range than was asked for");
    }
    /* A server may ignore the range and send everything. */
    if (request->received && !request->restart(request, current->error)) return false;
    request->received = 0;
    return true;
}

static size_t on_body(char *data, size_t unit, size_t count, void *context) {
    attempt *current = context;
    hub_request *request = current->request;
    current->sink_failed = (!current->has_body && !begin_body(current)) ||
                           !request->append(request, data, unit * count, current->error);
    if (current->sink_failed) return 0;
    request->received += unit * count;
    return unit * count;
}

/* libcurl drops this header when a redirect changes the host, the port or the scheme. */
static bool set_token(hub_client *client, const char *token, ingot_error *error) {
    /* A token read from a file often ends with a line break. */
    token += strspn(token, " \t\r\n");
    const size_t size = strcspn(token, " \t\r\n");
    char header[4096];
    if (token[size + strspn(token + size, " \t\r\n")] || size > sizeof header / 2) {
        return FAIL(error, "HF_TOKEN is not a token: it is very long or has spaces inside");
    }
    snprintf(header, sizeof header, "Authorization: Bearer %.*s", (int)size, token);
    client->headers = curl_slist_append(NULL, header);
    curl_easy_setopt(client->curl, CURLOPT_HTTPHEADER, client->headers);
    return client->headers || FAIL(error, "out of memory");
}

static bool set_endpoint(hub_client *client, const char *endpoint, ingot_error *error) {
    const bool is_secure = after(endpoint, "https://");
    if (!is_secure && !after(endpoint, "http://")) {
        return FAIL(error, "HF_ENDPOINT must start with https:// or http://");
    }
    /* A redirect never leads out of HTTP, nor from https to http. */
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(client->curl, CURLOPT_PROTOCOLS_STR, is_secure ? "https" : "http,https");
#else
    curl_easy_setopt(client->curl, CURLOPT_PROTOCOLS,
                     (long)(CURLPROTO_HTTPS | (is_secure ? 0 : CURLPROTO_HTTP)));
#endif
    int size = (int)strlen(endpoint);
    while (endpoint[size - 1] == '/') size--;
    return file_path(client->endpoint, error, "%.*s", size, endpoint);
}

static bool configure(hub_client *client, ingot_error *error) {
    const ingot_hub_options *options = client->options;
    CURL *curl = client->curl = curl_easy_init();
    if (!curl) return FAIL(error, "libcurl cannot start");
    /* These copy their strings, and a copy that failed would leave the system's certificates. */
    if (curl_easy_setopt(curl, CURLOPT_USERAGENT, "ingot/" INGOT_VERSION) ||
        (is_set(options->ca_file) &&
         curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file) == CURLE_OUT_OF_MEMORY) ||
        (is_set(options->ca_folder) &&
         curl_easy_setopt(curl, CURLOPT_CAPATH, options->ca_folder) == CURLE_OUT_OF_MEMORY)) {
        return FAIL(error, "out of memory");
    }
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->curl_message);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    return set_endpoint(client, is_set(options->endpoint) ? options->endpoint : PUBLIC_HUB,
                        error) &&
           (!is_set(options->token) || set_token(client, options->token, error));
}

hub_client *hub_client_create(const ingot_hub_options *options, ingot_error *error) {
    hub_client *client = memory_new(1, sizeof *client, error);
    if (!client) return NULL;
    client->options = options;
    if (configure(client, error)) return client;
    hub_client_free(client);
    return NULL;
}

void hub_client_free(hub_client *client) {
    if (!client) return;
    curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->headers);
    free(client);
}

static bool set_url(hub_client *client, const hub_request *request, ingot_error *error) {
    ingot_bytes url = {0};
    bool ok = ingot_bytes_append(&url, client->endpoint, strlen(client->endpoint), error);
    for (const char *part = request->path; ok && *part;) {
        const size_t size = strcspn(part, "/");
        char *escaped = curl_easy_escape(client->curl, part, (int)size);
        ok = (escaped || FAIL(error, "out of memory")) && ingot_bytes_append(&url, "/", 1, error) &&
             ingot_bytes_append(&url, escaped, strlen(escaped), error);
        curl_free(escaped);
        part += size + (part[size] == '/');
    }
    ok = ok && ingot_bytes_append(&url, request->query, strlen(request->query), error) &&
         (!curl_easy_setopt(client->curl, CURLOPT_URL, url.data) || FAIL(error, "out of memory"));
    ingot_bytes_free(&url);
    return ok;
}

static CURLcode perform(attempt *current) {
    hub_client *client = current->client;
    hub_request *request = current->request;
    char range[32];
    snprintf(range, sizeof range, "%" PRIu64 "-", request->received);
    curl_easy_setopt(client->curl, CURLOPT_RANGE,
                     request->resumes && request->received ? range : NULL);
    curl_easy_setopt(client->curl, CURLOPT_HEADERDATA, current);
    curl_easy_setopt(client->curl, CURLOPT_WRITEDATA, current);
    request->next_query[0] = client->curl_message[0] = '\0';
    const CURLcode code = curl_easy_perform(client->curl);
    if (status_of(client)) client->was_answered = true;
    return code;
}

static bool is_worth_retrying(const hub_client *client, CURLcode code) {
    const long status = status_of(client);
    switch (code) {
    case CURLE_HTTP_RETURNED_ERROR: return status == 408 || status == 429 || status >= 500;
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM: return true;
    /* A machine with no network should say so at once. */
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT: return client->was_answered;
    default: return false;
    }
}

static void describe_failure(const attempt *current, CURLcode code) {
    const hub_client *client = current->client;
    const long status = status_of(client);
    if (code != CURLE_HTTP_RETURNED_ERROR) {
        error_set(current->error, "%s: %s",
                  client->was_answered ? "the download failed" : "cannot reach the hub",
                  client->curl_message[0] ? client->curl_message : curl_easy_strerror(code));
        return;
    }
    const char *remedy = "";
    if (status == 429 && !client->headers) remedy = "; HF_TOKEN raises its rate limit";
    if (status == 404) remedy = "; check the name";
    if (status == 401 || status == 403) {
        remedy = client->headers ? "; check the name, and that HF_TOKEN has access to it"
                                 : "; check the name, and set HF_TOKEN if it is private or gated";
    }
    error_set(current->error, "the hub answered HTTP %ld%s%s", status, current->explanation,
              remedy);
}

static double seconds_to_wait(const attempt *current, int failures) {
    const hub_client *client = current->client;
    curl_off_t asked = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RETRY_AFTER, &asked);
    const double own = ldexp(client->options->retry_seconds, failures);
    return fmin(fmax(own, (double)MAX_OF(asked, current->limit_seconds)), MAX_WAIT_SECONDS);
}

bool hub_get(hub_client *client, hub_request *request, ingot_error *error) {
    if (!set_url(client, request, error)) return false;
    uint64_t furthest = request->received;
    for (int failures = 0;; failures++) {
        attempt current = {.client = client, .request = request, .error = error};
        const CURLcode code = perform(&current);
        if (code == CURLE_OK) return true;
        if (current.sink_failed) return false;
        describe_failure(&current, code);
        if (request->received > furthest) {
            furthest = request->received;
            failures = 0;
        }
        if (!is_worth_retrying(client, code) || failures >= client->options->retries) return false;
        const double seconds = seconds_to_wait(&current, failures);
        warning_send(client->options->warnings, "%s: %s; trying again in %.3g s", request->path,
                     error->message, seconds);
        nanosleep(&(struct timespec){(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)}, NULL);
    }
}
