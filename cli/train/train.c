// `ane-train train`: a run from its folder being claimed to its model being saved.
#include "cli/train/train.h"

#include <unistd.h>

#include "cli/support/paths.h"
#include "cli/support/signals.h"
#include "cli/train/config_file.h"
#include "cli/train/overwrite.h"
#include "cli/train/run_folder.h"

static struct {
    const char *out, *handover;
    int64_t checkpoint_every;
    bool resume, overwrite;
} flags;

static const cli_group run_options = {
    "Saving",
    (const cli_option[]){
        {"out", CLI_PATH, &flags.out, "RUN",
         .help = "Keep the model, a checkpoint, the metrics and a report in this folder"},
        {"checkpoint-every", CLI_INT64, &flags.checkpoint_every, "STEPS",
         .help = "Steps between checkpoints, if not every 30 seconds"},
        {"resume", CLI_FLAG, &flags.resume,
         .help = "Carry on the run in --out, with its settings; flags may extend it or change the "
                 "backend"},
        {"overwrite", CLI_FLAG, &flags.overwrite,
         .help = "Replace the run that is in --out, which is kept until the new one finishes"},
        {"carry-on", CLI_TEXT, &flags.handover, "STATE", .hidden = true},
        {0},
    },
};

// This records what has to be undone if the run cannot start.
typedef struct {
    bool made_folder, wrote_config;
} claim;

static const char *in_run(const cli_train *train, const char *name) {
    return cli_join(train->folder, name);
}

static cli_status read_saved_settings(const cli_train *train) {
    const char *folder = cli_safe(train->folder), *saved = in_run(train, CLI_CONFIG_FILE);
    bool has_checkpoint = ane_path_exists(in_run(train, CLI_CHECKPOINT_FILE));
    if (!has_checkpoint && !ane_path_exists(saved))
        return cli_fail("%s holds no run to resume", folder);
    // The first checkpoint comes before any step, so only a run that never began may lack one.
    if (!has_checkpoint && (ane_path_exists(in_run(train, CLI_METRICS_FILE)) ||
                            ane_path_exists(in_run(train, CLI_MODEL_FILE))))
        return cli_fail("%s has no " CLI_CHECKPOINT_FILE " to resume from", folder);
    if (!ane_path_exists(saved)) return CLI_DONE;
    ane_config *config = &cli_settings.config;
    ane_config asked = *config;
    bool backend_given = cli_given(&config->backend);
    CLI_TRY(cli_config_read(saved, true));
    // The saved quirks and rung belong to the run's old backend, and do not move to another.
    if (backend_given && config->backend != ANE_BACKEND_SIM) config->quirks = asked.quirks;
    if (backend_given && config->backend == ANE_BACKEND_CPU) config->rung = asked.rung;
    return CLI_DONE;
}

static cli_status claim_folder(cli_train *train, claim *claimed) {
    const char *folder = train->folder;
    if (flags.resume && !ane_is_folder(folder))
        return cli_fail("there is no run to resume at %s", cli_safe(folder));
    if (cli_is_pretrained_folder(folder))
        return cli_fail("%s holds a pretrained model, and not a run: choose another --out",
                        cli_safe(folder));
    claimed->made_folder = !ane_path_exists(folder);
    CLI_TRY(cli_check(ane_folder_create(folder)));
    if (!flags.handover) {
        cli_status locked = cli_run_lock(folder, &train->lock);
        if (locked) claimed->made_folder = false;
        CLI_TRY(locked);
    }
    CLI_TRY(cli_overwrite_recover(folder));
    if (flags.resume) return read_saved_settings(train);
    const char *existing = cli_run_first_file(folder);
    if (existing && !flags.overwrite)
        return cli_fail(
            "%s already has a %s: add --resume to carry that run on, or --overwrite to "
            "replace it, or choose another --out",
            cli_safe(folder), existing);
    if (existing) return CLI_DONE;  // The old run stays until the new one can start.
    // The settings are written at once, so that a run that is killed while it reads its data can
    // be resumed.
    claimed->wrote_config = true;
    return cli_config_write_given(in_run(train, CLI_CONFIG_FILE));
}

// A model with adapters is useless without its base, so the run must not replace that file.
static cli_status check_base_is_kept(const cli_train *train) {
    const char *base = ane_model_describe(ane_trainer_model(train->training.trainer))->base;
    if (!base || !train->folder || !cli_run_holds(train->folder, base)) return CLI_DONE;
    return cli_usage(
        "the adapters need their base %s, which this run would replace: choose "
        "another --out",
        cli_safe(base));
}

static cli_status open_training(cli_train *train) {
    cli_training *training = &train->training;
    if (cli_settings.config.patience && !cli_settings.validation)
        return cli_usage("--patience needs --validation, such as --validation 0.1");
    const char *checkpoint = flags.resume ? in_run(train, CLI_CHECKPOINT_FILE) : NULL;
    if (checkpoint && !ane_path_exists(checkpoint)) checkpoint = NULL;
    CLI_TRY(cli_training_open_data(training, checkpoint));
    const ane_data_info *info = ane_data_describe(training->data);
    const char *test = cli_settings.test;
    if (!test && info->has_test_split) test = cli_settings.data;
    if (test)
        CLI_TRY(
            cli_training_open_held_out(training, test, cli_settings.test_label, &training->test));
    cli_train_choose_length(train);
    CLI_TRY(cli_training_open_trainer(training));
    CLI_TRY(check_base_is_kept(train));
    if (checkpoint) CLI_TRY(cli_check(ane_trainer_restore(training->trainer, checkpoint)));
    train->task = info->task;
    train->first_step = ane_trainer_progress(training->trainer)->step->step;
    train->saved_step = checkpoint ? train->first_step : -1;
    train->checkpoint_every = flags.checkpoint_every;
    return CLI_DONE;
}

static cli_status open_files(cli_train *train, bool overwriting) {
    if (!train->folder || train->temporary) return CLI_DONE;
    ane_trainer *trainer = train->training.trainer;
    cli_run_tidy(train->folder);
    if (overwriting) {
        CLI_TRY(cli_overwrite(train->folder, trainer));
        train->saved_step = 0;
    } else {
        CLI_TRY(cli_config_write(in_run(train, CLI_CONFIG_FILE)));
        if (train->saved_step < 0) CLI_TRY(cli_train_checkpoint(train));
    }
    return cli_metrics_file_open(&train->metrics, in_run(train, CLI_METRICS_FILE),
                                 ane_trainer_progress(trainer));
}

static cli_status check_flags(void) {
    if (flags.resume && flags.overwrite) return cli_usage("give --resume or --overwrite, not both");
    if (flags.out) return CLI_DONE;
    if (flags.resume || flags.handover) return cli_usage("--resume needs --out RUN");
    return flags.checkpoint_every ? cli_usage("--checkpoint-every needs --out RUN") : CLI_DONE;
}

static cli_status start(cli_train *train) {
    CLI_TRY(check_flags());
    if (flags.handover) CLI_TRY(cli_train_carry_on(train, flags.handover));
    claim claimed = {0};
    cli_status status = train->folder ? claim_folder(train, &claimed) : CLI_DONE;
    if (!status) status = open_training(train);
    if (!status) {
        cli_signals_catch();
        status = open_files(train, flags.overwrite && !claimed.wrote_config);
    }
    if (status && claimed.wrote_config) cli_run_clear(train->folder);
    if (status && claimed.made_folder) rmdir(train->folder);
    return status;
}

static cli_status save(cli_train *train) {
    if (!train->folder || train->temporary) return CLI_DONE;
    CLI_TRY(cli_train_checkpoint(train));
    ane_trainer *trainer = train->training.trainer;
    CLI_TRY(cli_run_save_model(train->folder, trainer));
    return ane_trainer_progress(trainer)->finished ? cli_remove_replaced_runs(train->folder)
                                                   : CLI_DONE;
}

static cli_status train_to_end(cli_train *train, cJSON *result, ane_status *library) {
    CLI_TRY(cli_train_fit(train, library));
    if (*library == ANE_E_COMPILE_LIMIT) return CLI_FAILED;
    if (*library) return cli_fail("%s", ane_last_error());
    const ane_progress *progress = ane_trainer_progress(train->training.trainer);
    CLI_TRY(save(train));
    if (progress->finished) return cli_train_conclude(train, result, library);
    return cli_fail("interrupted at step %s of %s", cli_count(progress->step->step),
                    cli_count(progress->step->total_steps));
}

static void explain_failure(const cli_train *train, ane_status library, cJSON *result) {
    if (train->training.trainer && !result->child) cli_train_summarise(train, result);
    cJSON_AddBoolToObject(result, "interrupted", cli_stop_requested());
    if (train->temporary || train->saved_step < 0) return;
    cJSON_AddNumberToObject(result, "checkpoint_step", (double)train->saved_step);
    cli_warn(
        "The checkpoint of step %s is kept. To carry on:\n  ane-train train --out %s --resume%s",
        cli_count(train->saved_step), cli_quoted(train->folder),
        library == ANE_E_DIVERGED ? " --lr LOWER" : "");
    const char *replaced = cli_replaced_run(train->folder);
    if (replaced)
        cli_warn("The run that it replaced is kept in %s until it finishes.", cli_safe(replaced));
}

static cli_status run(const cli_call *call) {
    cli_train train = {.folder = flags.out, .lock = -1, .saved_step = -1};
    cli_status status = start(&train);
    if (!status) {
        if (!flags.handover) cli_train_announce(&train);
        ane_status library = ANE_OK;
        status = train_to_end(&train, call->result, &library);
        if (library == ANE_E_COMPILE_LIMIT && !train.failure) status = cli_train_restart(&train);
        if (status) explain_failure(&train, library, call->result);
    }
    cli_metrics_file_close(&train.metrics);
    cli_training_close(&train.training);
    if (train.temporary) cli_run_remove(train.folder);
    if (train.lock >= 0) close(train.lock);
    return status;
}

const cli_command cli_train_command = {
    .name = "train",
    .summary = "Train a model",
    .details =
        "With no options it trains a small MLP on the built-in digits. Ctrl-C saves a "
        "checkpoint, and a resumed run ends with the same weights as an unbroken one.",
    .examples =
        "ane-train train --data mnist --out digits\n"
        "ane-train train --out digits --resume --epochs 10\n"
        "ane-train train --data table.csv --label price --validation 0.2 --patience 5\n"
        "ane-train train --init distilbert/distilgpt2 --lora 8 --data letters.txt --out mine\n"
        "ane-train train --init timm/resnet18.a1_in1k --freeze backbone --data photos --out birds\n"
        "ane-train train --backend sim --weights baked --steps 20 --verbose",
    .groups = {&cli_source_options, &run_options, &cli_model_options, &cli_loop_options,
               &cli_optimizer_options, &cli_backend_options, &cli_reading_options},
    .run = run,
};
