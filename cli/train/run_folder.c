#include "cli/train/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/support/paths.h"
#include "cli/train/overwrite.h"

// These are removed in this order, so that whatever a kill leaves of a run can still be resumed.
static const char *const run_files[] = {CLI_MODEL_FILE,   CLI_UNFINISHED_FILE, CLI_REPORT_FILE,
                                        CLI_METRICS_FILE, CLI_CHECKPOINT_FILE, CLI_CONFIG_FILE};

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

static ane_status remove_if_leftover(void *folder, const char *name, bool is_folder) {
    if (!is_folder && is_leftover(name)) unlink(cli_join(folder, name));
    return ANE_OK;
}

void cli_run_tidy(const char *folder) {
    ane_folder_visit(folder, remove_if_leftover, (void *)folder);
}

static cli_status remove_file(const char *path) {
    if (unlink(path) == 0 || errno == ENOENT) return CLI_DONE;
    const char *cause = strerror(errno);
    return cli_fail("cannot remove %s: %s", cli_safe(path), cause);
}

cli_status cli_run_clear(const char *folder) {
    for (size_t i = 0; i < ANE_LENGTH(run_files); i++)
        CLI_TRY(remove_file(cli_join(folder, run_files[i])));
    return CLI_DONE;
}

cli_status cli_run_remove(const char *folder) {
    cli_run_tidy(folder);
    CLI_TRY(cli_run_clear(folder));
    rmdir(folder);
    return CLI_DONE;
}

cli_status cli_run_save_checkpoint(const char *folder, ane_trainer *trainer) {
    static const char explanation[] =
        "This run was resumed and has not finished, so " CLI_CHECKPOINT_FILE
        " is newer than " CLI_MODEL_FILE ".\n";
    const char *mark = cli_join(folder, CLI_UNFINISHED_FILE);
    bool needs_mark = ane_path_exists(cli_join(folder, CLI_MODEL_FILE)) && !ane_path_exists(mark);
    if (needs_mark) CLI_TRY(cli_check(ane_file_replace(mark, explanation, strlen(explanation))));
    cli_status status = cli_check(ane_trainer_save(trainer, cli_join(folder, CLI_CHECKPOINT_FILE)));
    if (status && needs_mark) unlink(mark);
    return status;
}

cli_status cli_run_save_model(const char *folder, ane_trainer *trainer) {
    const char *path = cli_join(folder, CLI_MODEL_FILE);
    CLI_TRY(cli_check(ane_model_save(ane_trainer_model(trainer), path)));
    return remove_file(cli_join(folder, CLI_UNFINISHED_FILE));
}

cli_status cli_run_weights(const char *run, const char **out) {
    *out = run;
    if (!ane_path_exists(run))
        return cli_fail("%s: no such run or file; `ane-train train --out RUN` saves a run",
                        cli_safe(run));
    if (!ane_is_folder(run)) return CLI_DONE;
    const char *model = cli_join(run, CLI_MODEL_FILE);
    const char *checkpoint = cli_join(run, CLI_CHECKPOINT_FILE);
    // An overwrite that was killed may not have moved its checkpoint into the folder yet.
    if (!ane_path_exists(checkpoint) && !ane_path_exists(model))
        checkpoint = cli_join(cli_join(run, CLI_INCOMING_FOLDER), CLI_CHECKPOINT_FILE);
    bool has_model = ane_path_exists(model), has_checkpoint = ane_path_exists(checkpoint);
    if (!has_model && !has_checkpoint)
        return cli_fail("%s is not a run: it has no " CLI_MODEL_FILE, cli_safe(run));
    bool model_is_older = has_checkpoint && ane_path_exists(cli_join(run, CLI_UNFINISHED_FILE));
    *out = has_model && !model_is_older ? model : checkpoint;
    if (*out == model) return CLI_DONE;
    cli_warn("%s has not finished: using its latest checkpoint%s", cli_safe(run),
             has_model ? ", which is newer than its " CLI_MODEL_FILE : "");
    const char *replaced = cli_replaced_run(run);
    if (replaced) cli_warn("The run that it replaced is in %s", cli_safe(replaced));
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
