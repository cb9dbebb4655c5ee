#include "cli/train/weights.h"

#include <stdlib.h>
#include <string.h>

#include "ane_train/base/safetensors.h"
#include "cli/cli.h"
#include "cli/support/paths.h"
#include "cli/train/overwrite.h"
#include "cli/train/run_folder.h"

static bool is_our_model(const char *path) {
    ane_tensor_file file;
    if (ane_tensor_file_open_header(path, &file)) return false;
    bool ours = ane_tensor_file_metadata(&file, "ane_train.version");
    ane_tensor_file_close(&file);
    return ours;
}

bool cli_is_pretrained_folder(const char *folder) {
    if (!ane_path_exists(cli_join(folder, CLI_CONFIG_FILE)) ||
        ane_path_exists(cli_join(folder, CLI_CHECKPOINT_FILE)))
        return false;
    const char *model = cli_join(folder, CLI_MODEL_FILE);
    if (ane_path_exists(model)) return !is_our_model(model);
    return ane_path_exists(cli_join(folder, CLI_MODEL_FILE ".index.json"));
}

static cli_status find_in_cache(const char *name) {
    char *folder;
    ane_status status = ane_hub_find(name, &folder);
    free(folder);
    if (status != ANE_E_IO) return cli_check(status);
    // A model's name has one slash, between its owner and itself.
    const char *slash = strchr(name, '/');
    if (slash && !strchr(slash + 1, '/') && !strchr("./", *name) && !strstr(name, ".safetensors"))
        return cli_fail(
            "%s: no such run or file, and no such model in the cache. If it is a model on "
            "huggingface.co, download it with:\n  ane-train model fetch %s",
            cli_safe(name), cli_quoted(name));
    return cli_fail("%s: no such run or file; `ane-train train --out RUN` saves a run",
                    cli_safe(name));
}

cli_status cli_run_weights(const char *run, const char **out) {
    *out = run;
    if (!ane_path_exists(run)) return find_in_cache(run);
    if (!ane_is_folder(run) || cli_is_pretrained_folder(run)) return CLI_DONE;
    const char *model = cli_join(run, CLI_MODEL_FILE);
    const char *checkpoint = cli_join(run, CLI_CHECKPOINT_FILE);
    // An overwrite that was killed may not have moved its checkpoint into the folder yet.
    if (!ane_path_exists(checkpoint) && !ane_path_exists(model))
        checkpoint = cli_join(cli_join(run, CLI_INCOMING_FOLDER), CLI_CHECKPOINT_FILE);
    bool has_model = ane_path_exists(model), has_checkpoint = ane_path_exists(checkpoint);
    if (!has_model && !has_checkpoint)
        return cli_fail("%s is not a run or a pretrained model: it has no " CLI_MODEL_FILE,
                        cli_safe(run));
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
