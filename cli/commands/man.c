// `ane-train man`: the manual page, from the commands' tables.
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/support/help.h"

static const char *roff(const char *text) {
    ane_text escaped = {0};
    for (const char *at = text; *at; at++) {
        bool starts_line = at == text || at[-1] == '\n';
        if (starts_line && (*at == '.' || *at == '\'')) ane_text_printf(&escaped, "\\&");
        if (*at == '\\')
            ane_text_printf(&escaped, "\\e");
        else
            ane_text_printf(&escaped, *at == '-' ? "\\%c" : "%c", *at);
    }
    return cli_keep(&escaped);
}

typedef struct {
    ane_text text;
    struct {
        const cli_group *group;
        const char *title;  // The group is described under this command.
    } * described;
    size_t described_count;
} manual;

static void add_options(ane_text *page, const cli_group *group) {
    for (const cli_option *option = group->options; option->name; option++)
        if (!option->hidden)
            ane_text_printf(page, ".TP\n\\fB%s\\fR\n%s.\n", roff(cli_option_synopsis(option)),
                            roff(cli_option_description(option)));
}

static void add_group(manual *m, const cli_group *group, const char *title) {
    for (size_t i = 0; i < m->described_count; i++) {
        if (m->described[i].group != group) continue;
        ane_text_printf(&m->text, ".PP\n\\fI%s\\fR options: as for \\fB%s\\fR.\n", group->title,
                        roff(m->described[i].title));
        return;
    }
    m->described = cli_grow(m->described, m->described_count, sizeof *m->described);
    m->described[m->described_count].group = group;
    m->described[m->described_count++].title = title;
    ane_text_printf(&m->text, ".PP\n\\fI%s\\fR options:\n", group->title);
    add_options(&m->text, group);
}

static void add_command(void *context, const cli_command *command, const char *title) {
    manual *m = context;
    if (!command->run) return;
    ane_text_printf(&m->text, ".SS \"%s%s%s\"\n%s.\n", roff(title), command->operands ? " " : "",
                    command->operands ? roff(command->operands) : "", roff(command->summary));
    if (command->details) ane_text_printf(&m->text, "%s\n", roff(command->details));
    if (command->examples)
        ane_text_printf(&m->text, ".PP\n.RS\n.nf\n%s\n.fi\n.RE\n", roff(command->examples));
    for (const cli_group *const *group = command->groups; *group; group++)
        add_group(m, *group, title);
}

static const char closing[] =
    ".SH \"EXIT STATUS\"\n"
    ".TP\n0\nDone.\n.TP\n1\nFailed, or interrupted.\n.TP\n2\nWrong usage.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B ANE_TRAIN_CACHE\nThe folder for downloaded data sets and for what is known of the "
    "device.\n"
    ".TP\n.B ANE_TRAIN_TIMEOUT\nSeconds that a trial of the Neural Engine may take (default: 30).\n"
    ".TP\n.B NO_COLOR\nTurns colour off.\n"
    ".SH FILES\n"
    ".TP\n.I RUN/model.safetensors\nThe fp32 weights, with the model and its preprocessing.\n"
    ".TP\n.I RUN/checkpoint.safetensors\nAll that is needed to resume.\n"
    ".TP\n.I RUN/config.json\nThe settings, as \\fB\\-\\-config\\fR reads them.\n"
    ".TP\n.I RUN/metrics.jsonl\nA line for each step.\n"
    ".TP\n.I RUN/replaced\\-N\nA run that \\fB\\-\\-overwrite\\fR replaced, until the new one "
    "finishes.\n"
    ".TP\n.I RUN/report.html\nCurves, the confusion matrix and the worst mistakes.\n";

static cli_status run(const cli_call *call) {
    manual m = {0};
    ane_text_printf(&m.text, ".TH ANE\\-TRAIN 1 \"\" \"ane\\-train %s\" \"User Commands\"\n",
                    ane_version());
    ane_text_printf(&m.text, ".SH NAME\nane\\-train \\- %s\n", roff(cli_program.summary));
    ane_text_printf(&m.text, ".SH SYNOPSIS\n.B ane\\-train\n.I COMMAND\n.RI [ OPTION ...]\n");
    ane_text_printf(&m.text, ".SH OPTIONS\nEvery command takes these.\n");
    add_options(&m.text, &cli_common_options);
    ane_text_printf(&m.text, ".SH COMMANDS\n");
    cli_visit_commands(&cli_program, cli_program.name, add_command, &m);
    ane_text_printf(&m.text, "%s", closing);
    cli_print_document(&m.text, call->result);
    free(m.described);
    return CLI_DONE;
}

const cli_command cli_man_command = {
    .name = "man",
    .summary = "Print the manual page",
    .examples = "ane-train man > ane-train.1 && man ./ane-train.1",
    .run = run,
};
