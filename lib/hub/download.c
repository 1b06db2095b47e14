#include "hub/download.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/memory.h"

/* A file grows as NAME.part, which a later run continues, and is hashed as it arrives. */
typedef struct {
    const hub_file *file;
    char path[PATH_MAX], partial[PATH_MAX];
    int descriptor;
    EVP_MD_CTX *digest;
    ingot_progress progress;
} transfer;

ingot_progress hub_begin_stage(const hub_job *job, const char *verb, const char *name) {
    if (!job->options->begin_stage) return (ingot_progress){0};
    char label[256];
    snprintf(label, sizeof label, "%s %s", verb, name);
    return job->options->begin_stage(label);
}

bool hub_set_folder(const hub_job *job, const hub_set *set, char folder[PATH_MAX],
                    ingot_error *error) {
    uint64_t hash = 0;
    for (size_t i = 0; i < set->count; i++) {
        const hub_file *file = set->files[i];
        hash = XXH64(file->path, strlen(file->path), hash + file->size);
        hash = XXH64(file->checksum, strlen(file->checksum), hash);
    }
    return file_path(folder, error, "%s/%016" PRIx64, job->entry->folder, hash);
}

static bool start_digest(transfer *current, ingot_error *error) {
    const bool is_git_blob = strlen(current->file->checksum) == 40;
    char header[32];
    const int size = snprintf(header, sizeof header, "blob %" PRIu64, current->file->size);
    return (EVP_DigestInit_ex(current->digest, is_git_blob ? EVP_sha1() : EVP_sha256(), NULL) &&
            (!is_git_blob || EVP_DigestUpdate(current->digest, header, (size_t)size + 1))) ||
           FAIL(error, "libcrypto cannot start a checksum");
}

static bool digest_matches(transfer *current) {
    unsigned char bytes[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    char digits[2 * EVP_MAX_MD_SIZE + 1] = "";
    EVP_DigestFinal_ex(current->digest, bytes, &size);
    for (size_t i = 0; i < size; i++) snprintf(digits + 2 * i, 3, "%02x", bytes[i]);
    return !current->file->checksum[0] || !strcmp(digits, current->file->checksum);
}

static bool restart(hub_request *request, ingot_error *error) {
    transfer *current = request->context;
    if (ftruncate(current->descriptor, 0)) return FAIL_ERRNO(error, current->partial);
    return start_digest(current, error);
}

static bool append(hub_request *request, const char *data, size_t size, ingot_error *error) {
    transfer *current = request->context;
    const uint64_t done = request->received + size, total = current->file->size;
    if (done > total) {
        return FAIL(error, "the server sent more than the %" PRIu64 " bytes that it listed", total);
    }
    for (size_t at = 0; at < size;) {
        const ssize_t written = write(current->descriptor, data + at, size - at);
        if (written < 0) return FAIL_ERRNO(error, current->partial);
        at += (size_t)written;
    }
    EVP_DigestUpdate(current->digest, data, size);
    if (current->progress.function)
        current->progress.function(current->progress.context, done, total);
    return true;
}

/* Hashes what an earlier run left. */
static bool pick_up(transfer *current, hub_request *request, ingot_error *error) {
    file_mapping earlier;
    if (!start_digest(current, error) || !file_map(current->partial, &earlier, error)) return false;
    const bool fits = earlier.size <= current->file->size;
    if (fits) EVP_DigestUpdate(current->digest, earlier.data, earlier.size);
    request->received = fits ? earlier.size : 0;
    file_unmap(&earlier);
    return fits || restart(request, error);
}

static bool receive(const hub_job *job, transfer *current, ingot_error *error) {
    const hub_file *file = current->file;
    char remote[PATH_MAX];
    hub_request request = {.path = remote,
                           .query = "",
                           .resumes = true,
                           .restart = restart,
                           .append = append,
                           .context = current};
    if (!file_path(remote, error, "%s/resolve/main/%s", job->entry->repository, file->path) ||
        !pick_up(current, &request, error)) {
        return false;
    }
    /* Damage on the way, or in what an earlier run left, is worth one fresh start. */
    for (int round = 0; round < 2; round++) {
        if (request.received < file->size && !hub_get(job->client, &request, error)) return false;
        if (request.received == file->size && digest_matches(current)) return true;
        if (!restart(&request, error)) return false;
        request.received = 0;
    }
    unlink(current->partial);
    return FAIL(error, "the download does not match the hub's size and checksum, twice over");
}

static bool name_files(transfer *current, const char *folder, ingot_error *error) {
    return file_path(current->path, error, "%s/%s", folder, file_base_name(current->file->path)) &&
           file_path(current->partial, error, "%s.part", current->path);
}

static int64_t size_on_disk(const char *path) {
    struct stat status;
    return stat(path, &status) ? -1 : status.st_size;
}

static bool download_file(const hub_job *job, const hub_file *file, const char *folder,
                          ingot_error *error) {
    transfer current = {.file = file};
    if (!name_files(&current, folder, error)) return false;
    if (size_on_disk(current.path) == (int64_t)file->size) return true;
    current.descriptor = open(current.partial, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (current.descriptor < 0) return FAIL_ERRNO(error, current.partial);
    current.digest = EVP_MD_CTX_new();
    current.progress = hub_begin_stage(job, "downloading", file_base_name(file->path));
    const bool ok = (current.digest || FAIL(error, "out of memory")) &&
                    receive(job, &current, error) &&
                    ((!fsync(current.descriptor) && !rename(current.partial, current.path)) ||
                     FAIL_ERRNO(error, current.path));
    EVP_MD_CTX_free(current.digest);
    close(current.descriptor);
    if (ok && !file->checksum[0]) {
        warning_send(job->options->warnings,
                     "%s: the hub gave no checksum; only its size was checked", file->path);
    }
    return ok || FAIL_WITHIN(error, "%s", file->path);
}

bool hub_download(const hub_job *job, const hub_set *set, const char *folder, ingot_error *error) {
    if (!file_make_folder(folder, error)) return false;
    uint64_t missing = 0;
    for (size_t i = 0; i < set->count && missing <= INT64_MAX; i++) {
        transfer current = {.file = set->files[i]};
        if (!name_files(&current, folder, error)) return false;
        const int64_t held = MAX_OF(size_on_disk(current.path), size_on_disk(current.partial));
        missing += current.file->size - MIN_OF((uint64_t)MAX_OF(held, 0), current.file->size);
    }
    if (!file_check_room(folder, missing, error)) return FAIL_WITHIN(error, "%s", folder);
    for (size_t i = 0; i < set->count; i++) {
        if (!download_file(job, set->files[i], folder, error)) return false;
    }
    return true;
}
