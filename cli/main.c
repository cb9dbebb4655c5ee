#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/support/help.h"
#include "cli/train/config_file.h"

const cli_command cli_program = {
    .name = "ane-train",
    .summary =
        "Train neural networks on Apple's Neural Engine, on a simulator of it, or on the CPU",
    .examples =
        "ane-train train --out digits\n"
        "ane-train predict digits photo.jpg\n"
        "ane-train train --data table.csv --label species --validation 0.2",
    .subcommands = {&cli_train_command, &cli_eval_command, &cli_predict_command,
                    &cli_sample_command, &cli_export_command, &cli_plan_command,
                    &cli_compare_command, &cli_data_command, &cli_model_command, &cli_mil_command,
                    &cli_doctor_command, &cli_bench_command, &cli_completion_command,
                    &cli_complete_command, &cli_man_command},
};

static bool has_flag(int count, char **arguments, const char *flag) {
    for (int i = 0; i < count && strcmp(arguments[i], "--") != 0; i++)
        if (strcmp(arguments[i], flag) == 0) return true;
    return false;
}

static cli_status descend(const cli_command **command, const char **title, const char *name) {
    const cli_command *found = cli_find_subcommand(*command, name);
    if (found) {
        *command = found;
        *title = cli_format("%s %s", *title, name);
        return CLI_DONE;
    }
    cli_guess guess = {.typed = name};
    for (const cli_command *const *each = (*command)->subcommands; *each; each++)
        if (!(*each)->hidden) cli_guess_offer(&guess, (*each)->name);
    if (guess.best)
        return cli_usage("unknown command \"%s\"; did you mean `%s %s`?", cli_safe(name), *title,
                         guess.best);
    return cli_usage("unknown command \"%s\"; see `%s --help`", cli_safe(name), *title);
}

static cli_status fail_without_command(const cli_command *command, const char *title) {
    bool json = cli_output.json;
    cli_output.json = true;  // This sends the help to standard error.
    cli_print_help(command, title);
    cli_output.json = json;
    return cli_usage("a command is missing");
}

static cli_status dispatch(int count, char **arguments, cli_call *call) {
    const cli_command *command = &cli_program;
    const char *title = command->name;
    bool help = has_flag(count, arguments, "--help") || has_flag(count, arguments, "-h");
    if (has_flag(count, arguments, "--version")) {
        cli_print("ane-train %s\n", ane_version());
        cJSON_AddStringToObject(call->result, "version", ane_version());
        return CLI_DONE;
    }
    for (; count && !command->run; count--, arguments++) {
        if (strcmp(*arguments, "--json") == 0) continue;
        if (**arguments == '-') break;
        if (strcmp(*arguments, "help") == 0)
            help = true;
        else
            CLI_TRY(descend(&command, &title, *arguments));
    }
    if (command->set_defaults) command->set_defaults();
    if (help) {
        cli_print_help(command, title);
        return CLI_DONE;
    }
    if (!command->run) return fail_without_command(command, title);
    CLI_TRY(cli_parse(command, title, count, arguments, call));
    if (cli_settings.config_file) CLI_TRY(cli_config_read(cli_settings.config_file, false));
    return command->run(call);
}

static void *allocate_json(size_t size) {
    return cli_alloc(size, 1);
}

int main(int count, char **arguments) {
    if (count < 1) return CLI_USAGE;
    // --json is looked for before parsing, so that wrong usage is reported as JSON too.
    cli_output.json = has_flag(count - 1, arguments + 1, "--json");
    cJSON_InitHooks(&(cJSON_Hooks){allocate_json, free});
    // A write past the limit on file sizes then fails like one to a full disk, and does not kill
    // us.
    signal(SIGXFSZ, SIG_IGN);
    cli_process_start(arguments[0]);
    cli_settings_start();
    cli_call call = {.operands = cli_alloc((size_t)count, sizeof(char *)),
                     .result = cJSON_CreateObject()};
    cli_status status = cli_output_finish(dispatch(count - 1, arguments + 1, &call), call.result);
    cJSON_Delete(call.result);
    free(call.operands);
    return (int)status;
}
