#include "run/preset.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/memory.h"
#include "common/model_options.h"
#include "common/resolve.h"
#include "run/ini_file.h"
#include "run/settings.h"

enum { MAX_REPOSITORIES = 4 };

typedef struct {
    const char *name; /* for messages */
    bool is_trusted;
    ini_entry *entries;
    size_t count;
    const char *section;    /* the named one that applies, or NULL */
    const char *repository; /* where a repository's preset points, or NULL */
} preset;

static const cli_program *program;

static bool is_shared(const char *section) {
    return !*section || cli_is_among(section, "*|default");
}

static bool is_option(const cli_option *option, const char *name) {
    return option->target && option->target == cli_find_program_option(name)->target;
}

static bool is_one_of(const cli_option *option, const char *const *names) {
    while (*names && !is_option(option, *names)) names++;
    return *names;
}

/* What a stranger may choose. None of these reads or writes a local file, or changes the prompt. */
static bool is_harmless(const cli_option *option) {
    static const char *const allowed[] = {"-hf", "-c",          "-b",      "-ub",
                                          "-np", "-ctk",        "-ctv",    "-n",
                                          "-r",  "--reasoning", "--draft", "--spec-default",
                                          NULL};
    for (const cli_option *other = sampling_table; other->names; other++) {
        if (other == option) return true;
    }
    return option->kind == CLI_ASSUMED || is_one_of(option, allowed);
}

/* One of a group that is given overrides the others too. */
static bool is_overridden(const cli_option *option, const char *key) {
    static const char *const groups[][5] = {{"-m", "-hf"},
                                            {"-b", "-ub"},
                                            {"-p", "-f", "--tokens"},
                                            {"-sys", "-sysf"},
                                            {"--grammar", "--grammar-file", "-j", "-jf"}};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if (!is_one_of(option, groups[i])) continue;
        for (const char *const *name = groups[i]; *name; name++) {
            if (cli_was_given(*name)) return true;
        }
    }
    return option->target && cli_was_given(key);
}

/* A key is refused even where a flag overrides it, so that a preset is good or bad for everyone. */
static const cli_option *option_of(const preset *file, const char *key) {
    const cli_option *option = cli_find_program_option(key);
    if (!file->is_trusted && (!option || !is_harmless(option))) {
        cli_die(
            "%s: refusing the key '%s': a repository's preset may set only sampling, batch, "
            "context and model choices",
            file->name, key);
    }
    if (!option) {
        const ingot_text nearest = cli_nearest_key(program, key);
        if (!nearest.size) cli_die("%s: unknown key '%s'", file->name, key);
        cli_die("%s: unknown key '%s'; did you mean '%.*s'?", file->name, key, TEXT_ARGS(nearest));
    }
    static const char *const commands[] = {"--preset", "--help", "--version", "--list-devices",
                                           NULL};
    if (is_one_of(option, commands)) cli_die("%s: '%s' cannot be in a preset", file->name, key);
    return option;
}

/* In free text, what INI takes for a comment may have been meant, and quotes may not have been. */
static void warn_of_doubtful_text(const preset *file, const ini_entry *entry,
                                  const cli_option *option) {
    if (!option->argument || !cli_is_among(option->argument, "TEXT|GBNF|JSON")) return;
    if (*entry->comment) {
        cli_warn("%s: %s: '%.40s' is taken as a comment", file->name, entry->key, entry->comment);
    }
    const size_t size = strlen(entry->value);
    if (size > 1 && strchr("\"'", entry->value[0]) && entry->value[size - 1] == entry->value[0]) {
        cli_warn("%s: %s: the quotes are taken as part of the text", file->name, entry->key);
    }
}

static void set_entry(preset *file, const ini_entry *entry) {
    const cli_option *option = cli_find_program_option(entry->key);
    if (!file->is_trusted && is_option(option, "-hf")) {
        if (!file->repository) file->repository = entry->value;
        return;
    }
    if (option->kind == CLI_NEEDLESS) cli_warn("%s: %s has no effect", file->name, entry->key);
    warn_of_doubtful_text(file, entry, option);
    ingot_error error;
    if (!cli_set_option(option, entry->value, &error)) {
        cli_die("%s: %s: %s", file->name, entry->key, error.message);
    }
    cli_detail("%s: %s = %s", file->name, entry->key, entry->value);
    cli_mark_given(option);
}

/* All keys are weighed before any is set, so that a key may repeat, as "stop" does. */
static void apply_section(preset *file, bool is_named) {
    for (ini_entry *entry = file->entries; entry < file->entries + file->count; entry++) {
        entry->is_wanted = is_named ? file->section && !strcasecmp(entry->section, file->section)
                                    : is_shared(entry->section);
        /* llama.cpp's files may open with the version of their format. */
        if (!strcmp(entry->key, "version") && !*entry->section) entry->is_wanted = false;
        if (!entry->is_wanted) continue;
        const cli_option *option = option_of(file, entry->key);
        entry->is_wanted =
            (!file->is_trusted && is_option(option, "-hf")) || !is_overridden(option, entry->key);
    }
    for (size_t i = 0; i < file->count; i++) {
        if (file->entries[i].is_wanted) set_entry(file, &file->entries[i]);
    }
}

static const ini_entry *first_of_section(const preset *file, const char *name) {
    for (size_t i = 0; name && i < file->count; i++) {
        if (!strcasecmp(file->entries[i].section, name)) return &file->entries[i];
    }
    return NULL;
}

static const char *find_section(const preset *file, const char *name) {
    return first_of_section(file, name) ? name : NULL;
}

/* The only named section, or NULL if there is none. Dies where the user has to choose. */
static const char *only_section(const preset *file, const char *wanted) {
    char names[256] = "";
    const char *last = NULL;
    int count = 0;
    for (size_t i = 0; i < file->count; i++) {
        const char *section = file->entries[i].section;
        if (is_shared(section) || first_of_section(file, section) != &file->entries[i]) continue;
        const size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", count++ ? ", " : "", section);
        last = section;
    }
    if (wanted && (count || file->is_trusted)) {
        cli_die("%s: has no section '%s'%s%s", file->name, wanted, count ? ", only " : "", names);
    }
    if (count > 1) cli_die("%s: add :NAME to choose one of its sections: %s", file->name, names);
    return last;
}

static void apply(preset *file) {
    apply_section(file, true);
    apply_section(file, false);
    free(file->entries);
}

/* FILE or FILE:SECTION. */
static void apply_own(const char *given) {
    const char *colon = file_is_same(given, given) ? NULL : strrchr(given, ':');
    const char *path = colon ? cli_keep(strndup(given, (size_t)(colon - given))) : given;
    preset file = {.name = cli_input_name(path), .is_trusted = true};
    file.entries = ini_file_read(path, file.name, &file.count);
    file.section = find_section(&file, colon ? colon + 1 : NULL);
    if (!file.section) file.section = only_section(&file, colon ? colon + 1 : NULL);
    apply(&file);
}

/* Returns the model that the preset points to, or NULL. The :TYPE of `name` chooses a section, and
 * where there is none to choose, it passes on to that model. */
static const char *apply_repository(const char *name, cli_source source) {
    char label[512];
    const char *tag = strchr(name + strlen("hf:"), ':');
    snprintf(label, sizeof label, "%.*s: preset.ini", (int)(tag ? tag - name : 400), name);
    if (tag) tag++;
    preset file = {.name = label};
    file.entries = ini_file_read(source.preset, file.name, &file.count);
    file.section = find_section(&file, tag);
    const bool is_tag_used = file.section;
    if (!file.section && !source.model) file.section = only_section(&file, tag);
    apply(&file);
    if (!file.repository) return NULL;

    const char *target = file.repository + (ingot_hub_is_name(file.repository) ? strlen("hf:") : 0);
    const bool passes_tag = tag && !is_tag_used;
    const size_t size = passes_tag ? strcspn(target, ":") : strlen(target);
    char *next = NULL;
    const int length = asprintf(&next, "hf:%.*s%s%s", (int)size, target, passes_tag ? ":" : "",
                                passes_tag ? tag : "");
    ingot_error error;
    if (!ingot_hub_check_name(cli_keep(length < 0 ? NULL : next), &error)) {
        cli_die("%s: %s", label, error.message);
    }
    return next;
}

static bool is_gguf_name(const char *word) {
    const char *ending = strrchr(word, '.');
    return ending && !strcasecmp(ending, ".gguf") && !strchr(word, ' ');
}

const char *preset_choose_model(const cli_program *parsed, const char *preset_file,
                                cli_list *arguments) {
    program = parsed;
    const char *name = NULL;
    /* With a model in the preset, a lone argument may be either a model or the prompt. */
    const bool has_model_argument =
        !cli_model_is_named() && arguments->count &&
        (arguments->count > 1 || ingot_hub_is_name(arguments->items[0]) ||
         is_gguf_name(arguments->items[0]) ||
         file_is_same(arguments->items[0], arguments->items[0]));
    if (has_model_argument) {
        name = cli_take_model(arguments);
        cli_mark_given(cli_find_program_option("-m"));
    }
    if (preset_file) apply_own(preset_file);
    if (!name) name = cli_take_model(arguments);

    for (int hops = 0; hops < MAX_REPOSITORIES; hops++) {
        const cli_source source = cli_resolve_source(name);
        const char *next = source.preset ? apply_repository(name, source) : NULL;
        if (next && strcasecmp(next, name)) {
            name = next;
            continue;
        }
        if (!source.model) cli_die("%s: has no model, and its preset.ini names no other", name);
        return source.model;
    }
    cli_die("%s: presets lead through more than %d repositories", name, MAX_REPOSITORIES);
}
