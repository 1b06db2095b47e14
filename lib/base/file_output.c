/* Writing files so that a failure or a kill loses nothing. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"

enum { MAX_LINKS = 40, MAX_NAME_ATTEMPTS = 1000, WRITE_BEHIND_BYTES = 16 << 20 };

struct file_output {
    FILE *stream;
    uint64_t bytes_since_flush;
    bool is_direct;           /* a pipe, a device or an open descriptor: nothing to rename */
    char name[PATH_MAX];      /* as given, for messages */
    char target[PATH_MAX];    /* after following symbolic links */
    char folder[PATH_MAX];    /* the target's, ending with "." */
    char temporary[PATH_MAX]; /* empty while the file has no name */
};

static bool set_target(file_output *output, const char *path, ingot_error *error) {
    const int folder_size = (int)(file_base_name(path) - path);
    return file_path(output->target, error, "%s", path) &&
           file_path(output->folder, error, "%.*s.", folder_size, path);
}

static bool names_descriptor(const file_output *output) {
    return file_is_same(output->folder, "/proc/self/fd");
}

/* Unlike realpath, this follows a link to a file that does not exist yet, and stops at the
 * descriptor that /dev/stdout stands for. */
static bool follow_links(file_output *output, const char *path, ingot_error *error) {
    if (!set_target(output, path, error)) return false;
    for (int depth = 0; depth < MAX_LINKS; depth++) {
        char link[PATH_MAX], next[PATH_MAX];
        const ssize_t size = readlink(output->target, link, sizeof link);
        if (size <= 0 || names_descriptor(output)) return true;
        const int kept = link[0] == '/' ? 0 : (int)strlen(output->folder) - 1;
        if (!file_path(next, error, "%.*s%.*s", kept, output->folder, (int)size, link) ||
            !set_target(output, next, error)) {
            return false;
        }
    }
    errno = ELOOP;
    return FAIL_ERRNO(error, output->name);
}

/* Calls `create` on fresh names beside the target until one is free, and returns its result. */
static int claim_temporary(file_output *output, int (*create)(const file_output *)) {
    ingot_error unused;
    for (int attempt = 0; attempt < MAX_NAME_ATTEMPTS; attempt++) {
        errno = ENAMETOOLONG;
        if (!file_path(output->temporary, &unused, "%singot-%d-%d.tmp", output->folder,
                       (int)getpid(), attempt)) {
            break;
        }
        const int result = create(output);
        if (result >= 0) return result;
        if (errno != EEXIST) break;
    }
    output->temporary[0] = '\0';
    return -1;
}

static int open_temporary(const file_output *output) {
    return open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static int link_temporary(const file_output *output) {
    char source[32];
    snprintf(source, sizeof source, "/proc/self/fd/%d", fileno(output->stream));
    return linkat(AT_FDCWD, source, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW);
}

/* Returns a descriptor, or -1 with errno set. */
static int open_output(file_output *output) {
    struct stat older;
    const bool exists = !stat(output->target, &older);
    if (!exists && (errno != ENOENT || !output->target[0])) return -1;
    output->is_direct = true;
    if (exists && names_descriptor(output)) {
        const int number = (int)strtol(file_base_name(output->target), NULL, 10);
        return fcntl(number, F_DUPFD_CLOEXEC, 0);
    }
    if (exists && !S_ISREG(older.st_mode)) return open(output->target, O_WRONLY | O_CLOEXEC);
    output->is_direct = false;
    if (exists && access(output->target, W_OK)) return -1;

    /* A nameless file vanishes with the process, but only /proc can give it a name. */
    int descriptor = -1;
    if (!access("/proc/self/fd", X_OK)) {
        descriptor = open(output->folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    }
    if (descriptor < 0) descriptor = claim_temporary(output, open_temporary);
    /* File systems without modes refuse this, which is no reason to stop. */
    if (descriptor >= 0 && exists) fchmod(descriptor, older.st_mode & 0777);
    return descriptor;
}

bool file_check_room(const char *folder, uint64_t size, ingot_error *error) {
    struct statvfs disk;
    /* Some network and FUSE file systems report no size at all. */
    if (statvfs(folder, &disk) || !disk.f_blocks) return true;
    const uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    return size <= room || FAIL(error, "no room on the disk: %.1f MB needed, %.1f MB free",
                                (double)size / 1e6, (double)room / 1e6);
}

static bool start(file_output *output, const char *path, uint64_t size, ingot_error *error) {
    const bool is_standard = !strcmp(path, "-");
    if (!file_path(output->name, error, "%s", is_standard ? "standard output" : path) ||
        !follow_links(output, is_standard ? "/proc/self/fd/1" : path, error)) {
        return false;
    }
    const int descriptor = open_output(output);
    if (descriptor < 0) return FAIL_ERRNO(error, output->name);
    output->stream = fdopen(descriptor, "w");
    if (!output->stream) {
        error_set(error, "%s: %s", output->name, strerror(errno));
        close(descriptor);
        return false;
    }
    return output->is_direct || file_check_room(output->folder, size, error) ||
           FAIL_WITHIN(error, "%s", output->name);
}

file_output *file_output_create(const char *path, uint64_t size, ingot_error *error) {
    file_output *output = memory_new(1, sizeof *output, error);
    if (!output || start(output, path, size, error)) return output;
    file_output_discard(output);
    return NULL;
}

bool file_output_write(file_output *output, const void *data, size_t size, ingot_error *error) {
    if (size && fwrite(data, 1, size, output->stream) != size) {
        /* The kernel's answer where reading the same bytes here would raise SIGBUS. */
        if (errno == EFAULT) return FAIL(error, "a mapped model file was cut short while in use");
        return FAIL_ERRNO(error, output->name);
    }
    output->bytes_since_flush += size;
    if (output->bytes_since_flush >= WRITE_BEHIND_BYTES && !output->is_direct) {
        /* Only a hint: the disk works while the caller computes, so the final sync is short. */
        sync_file_range(fileno(output->stream), 0, 0, SYNC_FILE_RANGE_WRITE);
        output->bytes_since_flush = 0;
    }
    return true;
}

bool file_output_sync(file_output *output, ingot_error *error) {
    if (fflush(output->stream) || (!output->is_direct && fsync(fileno(output->stream)))) {
        return FAIL_ERRNO(error, output->name);
    }
    return !ferror(output->stream) || FAIL(error, "%s: an earlier write failed", output->name);
}

static bool take_name(file_output *output, ingot_error *error) {
    /* A link cannot replace a file, so there is a moment with a temporary name. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const bool is_named = output->temporary[0] || claim_temporary(output, link_temporary) >= 0;
    const bool ok =
        (is_named && !rename(output->temporary, output->target)) || FAIL_ERRNO(error, output->name);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!ok) return false;
    output->temporary[0] = '\0';

    const int folder = open(output->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return true;
}

bool file_output_commit(file_output *output, ingot_error *error) {
    const bool ok =
        file_output_sync(output, error) && (output->is_direct || take_name(output, error));
    file_output_discard(output);
    return ok;
}

void file_output_discard(file_output *output) {
    if (!output) return;
    if (output->stream) fclose(output->stream);
    if (output->temporary[0]) unlink(output->temporary);
    free(output);
}
