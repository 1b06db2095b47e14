/* The journal, OUT.resume, is text. Its first line has the version, the fingerprint and the shard.
 * Then each record has a line, written before its answer is: the hash of its input, the hash and
 * the size of its answer, and whether it failed. */
#include "run/answers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "run/fingerprint.h"

#define JOURNAL_MAGIC "ingot-resume "
#define SHARD_MARK "%K"
#define START_OVER "drop --resume to start again"

enum { JOURNAL_VERSION = 1, JOURNAL_LINE_BYTES = 128 };
enum { HEADER_VERSION, HEADER_SETTINGS, HEADER_INPUT, HEADER_SHARD, HEADER_SHARDS, HEADER_FIELDS };
enum { ENTRY_INPUT, ENTRY_ANSWER, ENTRY_SIZE, ENTRY_FAILED, ENTRY_FIELDS };

static _Noreturn void die_of_errno(const char *path) { cli_die("%s: %s", path, strerror(errno)); }

static off_t size_of(int descriptor, const char *path) {
    struct stat status;
    if (fstat(descriptor, &status)) die_of_errno(path);
    return status.st_size;
}

/* False unless the next line is whole, and is `prefix` and this many hexadecimal numbers. */
static bool read_fields(FILE *journal, const char *prefix, uint64_t *fields, int count) {
    char line[JOURNAL_LINE_BYTES];
    if (!fgets(line, sizeof line, journal) || strncmp(line, prefix, strlen(prefix))) return false;
    char *at = line + strlen(prefix);
    for (int i = 0; i < count; i++) {
        const char *start = at;
        fields[i] = strtoull(start, &at, 16);
        if (at == start) return false;
    }
    return *at == '\n';
}

static void write_fields(answer_file *file, const char *prefix, const uint64_t *fields, int count) {
    fputs(prefix, file->journal);
    for (int i = 0; i < count; i++) {
        fprintf(file->journal, "%" PRIx64 "%c", fields[i], i + 1 < count ? ' ' : '\n');
    }
    if (fflush(file->journal)) die_of_errno(file->journal_path);
}

/* Drops all that follows the answers known to be good. */
static void start_writing(answer_file *file) {
    file->is_resuming = false;
    if (ftruncate(file->descriptor, file->size) ||
        lseek(file->descriptor, file->size, SEEK_SET) < 0) {
        die_of_errno(file->path);
    }
    if (fseeko(file->journal, file->journal_size, SEEK_SET) ||
        ftruncate(fileno(file->journal), file->journal_size)) {
        die_of_errno(file->journal_path);
    }
}

static void check_header(const answer_file *file, const uint64_t *found, const uint64_t *wanted) {
    if (found[HEADER_VERSION] != JOURNAL_VERSION) {
        cli_die("%s: has format %" PRIu64 ", not %d; " START_OVER, file->journal_path,
                found[HEADER_VERSION], JOURNAL_VERSION);
    }
    if (found[HEADER_SHARD] != wanted[HEADER_SHARD] ||
        found[HEADER_SHARDS] != wanted[HEADER_SHARDS]) {
        cli_die("%s: holds shard %" PRIu64 "/%" PRIu64 "; " START_OVER, file->path,
                found[HEADER_SHARD], found[HEADER_SHARDS]);
    }
    if (found[HEADER_SETTINGS] != wanted[HEADER_SETTINGS]) {
        cli_die("%s: was made with another model or other settings; " START_OVER, file->path);
    }
    if (found[HEADER_INPUT] && wanted[HEADER_INPUT] &&
        found[HEADER_INPUT] != wanted[HEADER_INPUT]) {
        cli_die("%s: was made from other input; " START_OVER, file->path);
    }
}

static void open_journal(answer_file *file, const run_options *options,
                         batch_fingerprint fingerprint) {
    file->is_resuming = options->resume && size_of(file->descriptor, file->path);
    const int descriptor =
        open(file->journal_path, O_RDWR | O_CLOEXEC | (file->is_resuming ? 0 : O_CREAT), 0666);
    if (descriptor < 0 && file->is_resuming && errno == ENOENT) {
        cli_die("%s: has no %s to show what it answers; " START_OVER, file->path,
                file_base_name(file->journal_path));
    }
    file->journal = descriptor < 0 ? NULL : fdopen(descriptor, "r+");
    if (!file->journal) die_of_errno(file->journal_path);

    const uint64_t wanted[] = {JOURNAL_VERSION, fingerprint.settings, fingerprint.input,
                               (uint64_t)options->shard_index, (uint64_t)options->shard_count};
    uint64_t found[HEADER_FIELDS] = {0};
    const bool is_whole = read_fields(file->journal, JOURNAL_MAGIC, found, HEADER_FIELDS);
    if (is_whole && options->shard && !strcmp(options->shard, "auto") &&
        found[HEADER_SHARDS] == wanted[HEADER_SHARDS] &&
        found[HEADER_SHARD] != wanted[HEADER_SHARD]) {
        cli_die("%s: holds another shard; put %s in the name, for the shard's number", file->path,
                SHARD_MARK);
    }
    if (!file->is_resuming) {
        start_writing(file);
        write_fields(file, JOURNAL_MAGIC, wanted, HEADER_FIELDS);
        return;
    }
    /* Another version's header may have other fields. */
    if (!is_whole && found[HEADER_VERSION] <= JOURNAL_VERSION) {
        cli_die("%s: is damaged; " START_OVER, file->journal_path);
    }
    check_header(file, found, wanted);
    file->journal_size = ftello(file->journal);
}

static void choose_paths(answer_file *file, const run_engine *engine) {
    const run_options *options = engine->options;
    const char *given = options->output_file;
    const char *mark = options->shard ? strstr(given, SHARD_MARK) : NULL;
    ingot_error error;
    CLI_CHECK((mark ? file_path(file->path, &error, "%.*s%d%s", (int)(mark - given), given,
                                options->shard_index, mark + strlen(SHARD_MARK))
                    : file_path(file->path, &error, "%s", given)) &&
                  file_path(file->journal_path, &error, "%s.resume", file->path),
              &error);
}

/* /dev/stdout may lead to a regular file, but a journal cannot lie beside it. */
static bool is_stream(const char *path) {
    struct stat status;
    return !stat(path, &status) && (!S_ISREG(status.st_mode) || !strcmp(path, "/dev/stdout") ||
                                    !strncmp(path, "/dev/fd/", strlen("/dev/fd/")));
}

void answers_open(answer_file *file, const run_engine *engine, batch_fingerprint fingerprint) {
    const run_options *options = engine->options;
    *file = (answer_file){.path = "standard output", .descriptor = STDOUT_FILENO};
    if (!options->output_file) return;
    choose_paths(file, engine);
    if (is_stream(file->path)) {
        if (options->resume) cli_die("%s: only a regular file can be resumed", file->path);
        file->descriptor = open(file->path, O_WRONLY | O_APPEND | O_CLOEXEC);
        if (file->descriptor < 0) die_of_errno(file->path);
        return;
    }
    const char *const paths[] = {file->path, file->journal_path};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        engine_protect_inputs(engine, paths[i]);
        const char *cache = options->cache_file;
        if (cache && (!strcmp(cache, paths[i]) || file_is_same(cache, paths[i]))) {
            cli_die("%s: is also the prompt cache; write to another file", paths[i]);
        }
    }
    file->descriptor = open(file->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file->descriptor < 0) die_of_errno(file->path);
    /* Some cluster file systems have no locks, which is no reason to stop. */
    if (flock(file->descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        cli_die("%s: another run is writing it; for shards, put %s in the name", file->path,
                SHARD_MARK);
    }
    open_journal(file, options, fingerprint);
}

/* False where the answer was cut off. A crash of the machine may leave zeros in its place. */
static bool holds_answer(const answer_file *file, const uint64_t *entry, uint64_t line_number) {
    const size_t size = entry[ENTRY_SIZE];
    const size_t left = (size_t)(size_of(file->descriptor, file->path) - file->size);
    if (!size || size > left) return false;
    char *answer = cli_allocate(size, 1);
    if (pread(file->descriptor, answer, size, file->size) != (ssize_t)size) {
        die_of_errno(file->path);
    }
    const bool is_same = fingerprint_add(0, (ingot_text){answer, size}) == entry[ENTRY_ANSWER];
    const bool is_cut = !answer[size - 1] || (size == left && !memchr(answer, '\n', size));
    free(answer);
    if (is_same || is_cut) return is_same;
    cli_die("%s: the answer to line %" PRIu64 " has been changed; " START_OVER, file->path,
            line_number);
}

bool answers_skip(answer_file *file, uint64_t line_hash, uint64_t line_number, bool *has_failed) {
    if (!file->is_resuming) return false;
    uint64_t entry[ENTRY_FIELDS];
    if (!read_fields(file->journal, "", entry, ENTRY_FIELDS)) {
        if (size_of(file->descriptor, file->path) > file->size) {
            cli_warn("%s: ends early, so the answers from line %" PRIu64 " on are made again",
                     file->journal_path, line_number);
        }
    } else if (entry[ENTRY_INPUT] != line_hash) {
        cli_die("%s: was made from other input, which differs at line %" PRIu64 "; " START_OVER,
                file->path, line_number);
    } else if (holds_answer(file, entry, line_number)) {
        file->size += (off_t)entry[ENTRY_SIZE];
        file->journal_size = ftello(file->journal);
        *has_failed = entry[ENTRY_FAILED];
        return true;
    }
    start_writing(file);
    return false;
}

void answers_write(answer_file *file, uint64_t line_hash, ingot_text lines, bool has_failed) {
    if (file->journal) {
        const uint64_t entry[] = {line_hash, fingerprint_add(0, lines), lines.size, has_failed};
        write_fields(file, "", entry, ENTRY_FIELDS);
    }
    for (size_t done = 0; done < lines.size;) {
        const ssize_t size =
            TEMP_FAILURE_RETRY(write(file->descriptor, lines.data + done, lines.size - done));
        if (size < 0) {
            const int cause = errno;
            if (file->journal) start_writing(file);
            cli_die("%s: %s", file->path, strerror(cause));
        }
        done += (size_t)size;
    }
    file->size += (off_t)lines.size;
    if (file->journal) file->journal_size = ftello(file->journal);
}

void answers_close(answer_file *file) {
    if (!file->journal) return;
    if (file->is_resuming && size_of(file->descriptor, file->path) > file->size) {
        cli_die("%s: holds more than the answers to this input; " START_OVER, file->path);
    }
    if (fsync(fileno(file->journal)) || fclose(file->journal)) die_of_errno(file->journal_path);
    if (fsync(file->descriptor) || close(file->descriptor)) die_of_errno(file->path);
}
