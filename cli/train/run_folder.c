#include "cli/train/run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/support/paths.h"

// These are removed in this order, so that whatever a kill leaves of a run can still be resumed.
static const char *const run_files[] = {CLI_MODEL_FILE, CLI_REPORT_FILE, CLI_METRICS_FILE,
                                        CLI_CHECKPOINT_FILE, CLI_CONFIG_FILE};

cli_status cli_run_lock(const char *folder, int *lock) {
    *lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock >= 0 && flock(*lock, LOCK_EX | LOCK_NB) == 0) return CLI_DONE;
    int cause = errno;
    if (*lock < 0) return cli_fail("cannot open %s: %s", cli_safe(folder), strerror(cause));
    if (cause == EWOULDBLOCK)
        return cli_fail("%s is in use by another run; wait for it, or choose another --out",
                        cli_safe(folder));
    cli_warn("%s cannot be locked (%s): start no other run in it", cli_safe(folder),
             strerror(cause));
    return CLI_DONE;
}

const char *cli_run_first_file(const char *folder) {
    for (size_t i = 0; i < ANE_LENGTH(run_files); i++)
        if (ane_path_exists(cli_join(folder, run_files[i]))) return run_files[i];
    return NULL;
}

// Recognises the temporary file of a save, such as "checkpoint.safetensors.4711-0.tmp".
static bool is_leftover(const char *name) {
    for (size_t i = 0; i < ANE_LENGTH(run_files); i++) {
        size_t length = strlen(run_files[i]);
        if (strncmp(name, run_files[i], length) != 0 || name[length] != '.') continue;
        size_t digits = strspn(name + length + 1, "0123456789-");
        return digits && strcmp(name + length + 1 + digits, ".tmp") == 0;
    }
    return false;
}

void cli_run_tidy(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (is_leftover(entry->d_name)) unlink(cli_join(folder, entry->d_name));
    closedir(listing);
}

cli_status cli_run_clear(const char *folder) {
    for (size_t i = 0; i < ANE_LENGTH(run_files); i++) {
        const char *path = cli_join(folder, run_files[i]);
        if (unlink(path) != 0 && errno != ENOENT)
            return cli_fail("cannot remove %s: %s", path, strerror(errno));
    }
    return CLI_DONE;
}

cli_status cli_run_weights(const char *run, const char **out) {
    *out = run;
    if (!ane_path_exists(run))
        return cli_fail("%s: no such run or file; `ane-train train --out RUN` saves a run",
                        cli_safe(run));
    if (!ane_is_folder(run)) return CLI_DONE;
    *out = cli_join(run, CLI_MODEL_FILE);
    if (ane_path_exists(*out)) return CLI_DONE;
    *out = cli_join(run, CLI_CHECKPOINT_FILE);
    if (!ane_path_exists(*out))
        return cli_fail("%s is not a run: it has no " CLI_MODEL_FILE, cli_safe(run));
    cli_warn("%s has not finished: using its latest checkpoint", cli_safe(run));
    return CLI_DONE;
}

void cli_run_inference_defaults(void) {
    cli_settings.config.weights = ANE_WEIGHTS_BAKED;
}

cli_status cli_run_open_model(const char *run, ane_model **out) {
    *out = NULL;
    const char *path;
    CLI_TRY(cli_run_weights(run, &path));
    ane_config config = cli_settings.config;
    CLI_TRY(cli_guard_device(&config));
    return cli_check(ane_model_load(path, &config, out));
}
