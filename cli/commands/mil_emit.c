// `ane-train mil emit`: writes the MIL programs of one training step.
#include <string.h>

#include "cli/commands/mil.h"
#include "cli/support/paths.h"

static const char *out_folder;
static bool overwrite;

static const char *program_folder(size_t index) {
    return cli_join(out_folder, cli_format("program-%zu", index));
}

// Writes FOLDER/NAME, where the name may include folders, and adds its path to `item` under `key`.
static cli_status write_file(const char *folder, const char *name, const void *data, size_t size,
                             cJSON *item, const char *key) {
    const char *path = cli_join(folder, name);
    CLI_TRY(
        cli_check(ane_folder_create(cli_format("%.*s", (int)(strrchr(path, '/') - path), path))));
    CLI_TRY(cli_check(ane_file_replace(path, data, size)));
    cli_json_text(item, key, path);
    cli_print("%s\n", cli_safe(path));
    return CLI_DONE;
}

static cli_status write_program(const ane_program_info *program, const char *folder, cJSON *item) {
    CLI_TRY(write_file(folder, "model.mil", program->text, strlen(program->text), item, "mil"));
    CLI_TRY(
        write_file(folder, "ports.json", program->ports, strlen(program->ports), item, "ports"));
    if (program->blob)
        return write_file(folder, program->blob_path, program->blob, program->blob_size, item,
                          "blob");
    cli_json_text(item, "blob", NULL);
    return CLI_DONE;
}

// Runs one training step, and writes the programs that it ran.
static cli_status write_programs(ane_trainer *trainer, cJSON *result) {
    CLI_TRY(cli_check(ane_trainer_step(trainer, NULL)));
    ane_session *session = cli_session(trainer);
    cli_json_backend(result, ane_session_describe(session));
    cJSON *list = cJSON_AddArrayToObject(result, "programs");
    size_t count = 0;
    for (const ane_program_info *program; (program = ane_session_program(session, count));
         count++) {
        cJSON *item = cli_json_item(list);
        CLI_TRY(write_program(program, program_folder(count), item));
    }
    if (count == 0) return cli_fail("no part of this model's step runs as MIL");
    if (ane_path_exists(program_folder(count)))
        cli_warn("%s and any later ones are left from before", cli_safe(program_folder(count)));
    cli_note("One training step is %s, numbered in the order that they run",
             cli_plural((int64_t)count, "program"));
    return CLI_DONE;
}

static cli_status emit(const cli_call *call) {
    ane_backend *backend = &cli_settings.config.backend;
    if (!out_folder) return cli_usage("`ane-train mil emit` needs --out DIR");
    if (!overwrite && ane_path_exists(program_folder(0)))
        return cli_fail("%s already holds programs; give --overwrite to replace them",
                        cli_safe(out_folder));
    if (*backend == ANE_BACKEND_CPU)
        return cli_usage("the cpu backend emits no MIL; use sim or ane");
    if (*backend == ANE_BACKEND_AUTO) *backend = ANE_BACKEND_SIM;
    cli_training training;
    cli_status status = cli_training_open(&training);
    if (!status) status = write_programs(training.trainer, call->result);
    cli_training_close(&training);
    return status;
}

static const cli_group options = {
    "Output",
    (const cli_option[]){
        {"out", CLI_PATH, &out_folder, "DIR", .help = "Where to write the programs"},
        {"overwrite", CLI_FLAG, &overwrite, .help = "Replace programs that are there"},
        {0},
    },
};

const cli_command cli_mil_emit_command = {
    .name = "emit",
    .summary = "Write the MIL programs of one training step",
    .details =
        "Each program gets a folder, program-N, with its text in model.mil, a map of its ports in "
        "ports.json and any weight file. The step runs on the simulator unless --backend is ane.",
    .examples =
        "ane-train mil emit --model mlp:256 --out programs\n"
        "ane-train mil emit --weights baked --batch 64 --out baked",
    .groups = {&options, CLI_TRAINING_OPTIONS},
    .run = emit,
};
