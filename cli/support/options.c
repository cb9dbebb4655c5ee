// The command line's parser.
#include "cli/support/options.h"

#include <string.h>

// main.c looks for --help before parsing. This target exists only so that the table can list it.
static bool help;

const cli_group cli_common_options = {
    "Output",
    (const cli_option[]){
        {"json", CLI_FLAG, &cli_output.json,
         .help = "Print one JSON object on standard output, and all else on standard error"},
        {"quiet", CLI_FLAG, &cli_output.quiet, .help = "Show no progress"},
        {"verbose", CLI_FLAG, &cli_output.verbose,
         .help = "Show each compile, cache hit and evaluation of a program"},
        {"help", CLI_FLAG, &help, .help = "Show how to use the command"},
        {0},
    },
};

const cli_command *cli_find_subcommand(const cli_command *command, const char *name) {
    for (size_t i = 0; i < ANE_LENGTH(command->subcommands); i++)
        if (command->subcommands[i] && strcmp(command->subcommands[i]->name, name) == 0)
            return command->subcommands[i];
    return NULL;
}

const cli_option *cli_find_option(const cli_command *command, const char *name) {
    CLI_EACH_OPTION(option, command) {
        if (cli_same_name(option->name, name)) return option;
    }
    return NULL;
}

// Translates another tool's name for a setting into ours, and leaves any other name as it is.
static const char *our_name(const char *name) {
    static const char *const names[][2] = {
        {"learning-rate", "lr"},
        {"learningrate", "lr"},
        {"rate", "lr"},
        {"num-epochs", "epochs"},
        {"max-steps", "steps"},
        {"iterations", "steps"},
        {"device", "backend"},
        {"beta1", "momentum"},
        {"wd", "weight-decay"},
        {"layers", "model"},
        {"hidden", "model"},
        {"target", "label"},
        {"grad-clip", "clip-norm"},
        {"min-lr", "final-lr"},
        {"force", "overwrite"},
        {"early-stopping", "patience"},
    };
    for (size_t i = 0; i < ANE_LENGTH(names); i++)
        if (cli_same_name(names[i][0], name)) return names[i][1];
    return name;
}

const cli_option *cli_nearest_option(const cli_command *command, const char *name) {
    cli_guess guess = {.typed = our_name(name)};
    const cli_option *nearest = NULL;
    CLI_EACH_OPTION(option, command) {
        if (!option->hidden && cli_guess_offer(&guess, option->name)) nearest = option;
    }
    return nearest;
}

typedef struct {
    cli_command command;  // This copy has the common options added.
    const char *title;
    int count, next;
    char **arguments;
} parser;

static cli_status fail_unknown(const parser *p, const char *argument, const char *name) {
    const char *typed = cli_safe(cli_format("%.*s", (int)strcspn(argument, "="), argument));
    bool negated = strncmp(name, "no-", 3) == 0;
    const cli_option *near = cli_nearest_option(&p->command, negated ? name + 3 : name);
    if (!near) return cli_usage("unknown option %s; see `%s --help`", typed, p->title);
    return cli_usage("unknown option %s; did you mean --%s%s?", typed,
                     negated && near->type == CLI_FLAG ? "no-" : "", near->name);
}

// Says whether an argument is one of the command's flags, and so not the value of the flag before
// it.
static bool is_flag(const parser *p, const char *argument) {
    return strncmp(argument, "--", 2) == 0 && cli_find_option(&p->command, argument + 2);
}

static cli_status parse_option(parser *p, const char *argument) {
    const char *start = argument + strspn(argument, "-"), *equals = strchr(start, '=');
    const char *name = cli_format("%.*s", (int)strcspn(start, "="), start);
    const char *value = equals ? equals + 1 : NULL;
    const cli_option *option = cli_find_option(&p->command, name);
    if (!option && !value && strncmp(name, "no-", 3) == 0) {
        option = cli_find_option(&p->command, name + 3);
        if (option && option->type != CLI_FLAG) return fail_unknown(p, argument, name);
        value = "false";
    }
    if (!option || start != argument + 2) return fail_unknown(p, argument, name);
    if (!value && option->type == CLI_FLAG) value = "true";
    if (!value && (p->next == p->count || is_flag(p, p->arguments[p->next])))
        return cli_usage("--%s needs a value: --%s %s", option->name, option->name, option->value);
    const char *problem = cli_option_set(option, value ? value : p->arguments[p->next++]);
    return problem ? cli_usage("--%s %s", option->name, problem) : CLI_DONE;
}

static cli_status check_operands(const parser *p, const cli_call *call) {
    const char *names = p->command.operands ? p->command.operands : "";
    int most = 0;
    for (const char *name = names; *name; most++) {
        int length = (int)strcspn(name, " ");
        if (most >= call->count && *name != '[')
            return cli_usage("%.*s is missing: %s %s", (int)strcspn(name, " ."), name, p->title,
                             names);
        name += length + (name[length] == ' ');
    }
    if (call->count <= most || strstr(names, "...")) return CLI_DONE;
    const char *extra = cli_safe(call->operands[most]);
    if (cli_find_option(&p->command, "data"))
        return cli_usage("unexpected argument \"%s\"; did you mean --data %s?", extra, extra);
    return cli_usage("unexpected argument \"%s\"; see `%s --help`", extra, p->title);
}

cli_status cli_parse(const cli_command *command, const char *title, int count, char **arguments,
                     cli_call *call) {
    parser p = {.command = *command, .title = title, .count = count, .arguments = arguments};
    size_t groups = 0;
    while (p.command.groups[groups]) groups++;
    p.command.groups[groups] = &cli_common_options;
    bool options_ended = false;
    while (p.next < count) {
        char *argument = arguments[p.next++];
        if (options_ended || argument[0] != '-' || !argument[1])
            call->operands[call->count++] = argument;
        else if (strcmp(argument, "--") == 0)
            options_ended = true;
        else
            CLI_TRY(parse_option(&p, argument));
    }
    return check_operands(&p, call);
}
