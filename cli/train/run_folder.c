#include "cli/train/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/support/paths.h"

// These are removed in this order, so that whatever a kill leaves of a run can still be resumed.
static const char *const run_files[] = {CLI_MODEL_FILE,
                                        CLI_ADAPTER_FOLDER "/adapter_config.json",
                                        CLI_ADAPTER_FOLDER "/adapter_model.safetensors",
                                        CLI_UNFINISHED_FILE,
                                        CLI_REPORT_FILE,
                                        CLI_METRICS_FILE,
                                        CLI_CHECKPOINT_FILE,
                                        CLI_CONFIG_FILE};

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

bool cli_run_holds(const char *folder, const char *path) {
    const char *name = ane_path_name(path);
    bool is_run_file = false;
    for (size_t i = 0; i < ANE_LENGTH(run_files); i++)
        is_run_file |= strcmp(name, run_files[i]) == 0;
    const char *parent = cli_format("%.*s", (int)(name - path), path);
    if (strstr(parent, "/" CLI_REPLACED_PREFIX) && ane_is_same_file(cli_join(parent, ".."), folder))
        return is_run_file;
    return is_run_file && ane_is_same_file(parent, folder);
}

// Recognises the temporary file of a save, such as "checkpoint.safetensors.4711-0.tmp".
static bool is_leftover(const char *name) {
    for (size_t i = 0; i < ANE_LENGTH(run_files); i++) {
        const char *file = ane_path_name(run_files[i]);
        size_t length = strlen(file);
        if (strncmp(name, file, length) != 0 || name[length] != '.') continue;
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
    const char *adapter = cli_join(folder, CLI_ADAPTER_FOLDER);
    if (ane_is_folder(adapter)) ane_folder_visit(adapter, remove_if_leftover, (void *)adapter);
}

static cli_status remove_file(const char *path) {
    if (unlink(path) == 0 || errno == ENOENT || errno == ENOTDIR) return CLI_DONE;
    const char *cause = strerror(errno);
    return cli_fail("cannot remove %s: %s", cli_safe(path), cause);
}

cli_status cli_run_clear(const char *folder) {
    for (size_t i = 0; i < ANE_LENGTH(run_files); i++)
        CLI_TRY(remove_file(cli_join(folder, run_files[i])));
    rmdir(cli_join(folder, CLI_ADAPTER_FOLDER));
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
    ane_model *model = ane_trainer_model(trainer);
    if (ane_model_describe(model)->lora_rank)
        CLI_TRY(cli_check(ane_model_export_adapter(model, cli_join(folder, CLI_ADAPTER_FOLDER))));
    CLI_TRY(cli_check(ane_model_save(model, cli_join(folder, CLI_MODEL_FILE))));
    return remove_file(cli_join(folder, CLI_UNFINISHED_FILE));
}
