// `ane-train mil`: the list of its subcommands, and `mil convert`.
#include "cli/commands/mil.h"

static int dialect = 1;

#define DIALECTS "1.0|1.3"

static cli_status convert(const cli_call *call) {
    ane_mil *mil;
    CLI_TRY(cli_check(ane_mil_open(call->operands[0], &mil)));
    const char *text;
    cli_status status = CLI_DONE;
    if (ane_mil_convert(mil, cli_word(DIALECTS, dialect), &text)) {
        status = cli_fail("%s: %s", cli_safe(call->operands[0]), ane_last_error());
    } else {
        cli_json_text(call->result, "text", text);
        if (!cli_output.json) cli_print("%s", text);
    }
    ane_mil_free(mil);
    return status;
}

static const cli_group convert_options = {
    "Options",
    (const cli_option[]){
        {"dialect", CLI_CHOICE, &dialect, DIALECTS, .help = "The version of MIL to write"},
        {0},
    },
};

static const cli_command convert_command = {
    .name = "convert",
    .operands = "FILE",
    .summary = "Print a MIL program in either dialect",
    .details = "It changes the header and the spelling of scalars. It does not translate ops.",
    .examples = "ane-train mil convert model.mil --dialect 1.0 > old.mil",
    .groups = {&convert_options},
    .run = convert,
};

const cli_command cli_mil_command = {
    .name = "mil",
    .summary = "Write out, check and run programs in MIL, the Neural Engine's language",
    .examples =
        "ane-train mil emit --model mlp:256 --out programs\n"
        "ane-train mil check programs/program-0\n"
        "ane-train mil run model.mil x=input.npy --out results",
    .subcommands = {&cli_mil_emit_command, &cli_mil_check_command, &cli_mil_run_command,
                    &convert_command},
};
