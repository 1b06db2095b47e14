#include "common/resolve.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "common/internal.h"

#define PULL_PROGRAM "ingot-pull"

cli_hub_settings cli_hub;

/* The one beside this program is of the same release. Failing that, PATH is searched. */
static const char *find_puller(char path[PATH_MAX]) {
    char self[PATH_MAX] = "";
    ingot_error unused;
    const bool is_beside =
        readlink("/proc/self/exe", self, sizeof self - 1) > 0 &&
        file_path(path, &unused, "%.*s" PULL_PROGRAM, (int)(file_base_name(self) - self), self) &&
        !access(path, X_OK);
    return is_beside ? path : PULL_PROGRAM;
}

/* It shares standard error, where it draws its own bar and explains its own failure. */
static void run_puller(const char *name) {
    char path[PATH_MAX];
    const char *detail = cli_reporter.quiet ? "-q" : cli_reporter.verbose ? "-v" : NULL;
    const char *arguments[] = {find_puller(path), name, detail, NULL};
    if ((cli_hub.is_offline && setenv("HF_HUB_OFFLINE", "1", true)) ||
        (cli_hub.token && setenv("HF_TOKEN", cli_hub.token, true))) {
        cli_die("out of memory");
    }
    /* If a parent left this ignored, there would be no status to wait for. */
    signal(SIGCHLD, SIG_DFL);
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int failure = posix_spawn_file_actions_init(&actions);
    if (!failure)
        failure =
            posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    if (!failure)
        failure = posix_spawnp(&child, arguments[0], &actions, NULL, (char **)arguments, environ);
    if (failure) cli_die("%s: cannot start " PULL_PROGRAM ": %s", name, strerror(failure));
    posix_spawn_file_actions_destroy(&actions);

    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        cli_die("%s: %s", name, strerror(errno));
    if (WIFSIGNALED(status))
        cli_die("%s: " PULL_PROGRAM " was stopped: %s", name, strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status)) exit(EXIT_FAILED);
}

/* The two ways in which transformers names a model. Opening the path reports any other fault. */
static cli_source local_source(const char *name) {
    char other[PATH_MAX];
    ingot_error unused;
    if (file_path(other, &unused, "%s/config.json", name) && !access(other, F_OK)) {
        cli_die("%s: is a Hugging Face folder, not GGUF; run ingot-convert on it", name);
    }
    if (access(name, F_OK) && errno == ENOENT && !strcasestr(name, ".gguf") &&
        file_path(other, &unused, "hf:%s", name) && ingot_hub_check_name(other, &unused)) {
        cli_die("%s: no such file; for a model on the hub, write %s", name, other);
    }
    return (cli_source){.model = name};
}

cli_source cli_resolve_source(const char *name) {
    if (!ingot_hub_is_name(name)) return local_source(name);
    ingot_error error;
    if (!ingot_hub_check_name(name, &error)) cli_usage_error("%s", error.message);

    ingot_hub_files *files = cli_allocate(1, sizeof *files);
    cli_keep(files->model);
    CLI_CHECK(ingot_hub_find(name, files, &error), &error);
    if (!files->model[0] && !files->preset[0]) {
        run_puller(name);
        CLI_CHECK(ingot_hub_find(name, files, &error), &error);
    }
    const cli_source source = {files->model[0] ? files->model : NULL,
                               files->preset[0] ? files->preset : NULL};
    if (!source.model && !source.preset)
        cli_die("%s: " PULL_PROGRAM " left nothing in the cache", name);
    return source;
}

const char *cli_resolve_model(const char *name) {
    const char *model = cli_resolve_source(name).model;
    if (!model) cli_die("%s: holds only a preset, which ingot-run applies; name a model", name);
    return model;
}
