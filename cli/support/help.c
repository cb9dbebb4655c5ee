#include "cli/support/help.h"

#include <string.h>

enum { PAGE_WIDTH = 80, DESCRIPTION_COLUMN = 28 };

// Says whether every command takes this option. Such an option, like --json, may be in force while
// the help is printed, so its value is not its default.
static bool is_common(const cli_option *option) {
    for (const cli_option *each = cli_common_options.options; each->name; each++)
        if (each == option) return true;
    return false;
}

const char *cli_option_synopsis(const cli_option *option) {
    if (option->type != CLI_FLAG) return cli_format("--%s %s", option->name, option->value);
    bool on = *(const bool *)option->target && !is_common(option);
    return cli_format("--%s%s", on ? "no-" : "", option->name);
}

const char *cli_option_description(const cli_option *option) {
    const char *value = cli_option_text(option);
    bool shown = option->type != CLI_FLAG && value && strcmp(value, "0") != 0;
    return shown ? cli_format("%s (default: %s)", option->help, value) : option->help;
}

// Prints text from `column`, where the cursor already is, and starts each further line there too.
static void print_wrapped(const char *text, int column) {
    for (int at = column; *text;) {
        int length = (int)strcspn(text, " ");
        if (at > column && at + 1 + length > PAGE_WIDTH) {
            cli_print("\n%*s", column, "");
            at = column;
        }
        cli_print("%s%.*s", at > column ? " " : "", length, text);
        at += length + (at > column);
        text += length + (text[length] == ' ');
    }
    cli_print("\n");
}

static void print_entry(const char *name, const char *description, int column) {
    int used = 2 + (int)strlen(name);
    cli_print("  %s", name);
    if (used + 2 > column) {
        cli_print("\n");
        used = 0;
    }
    cli_print("%*s", column - used, "");
    print_wrapped(description, column);
}

static void print_heading(const char *heading) {
    cli_style(CLI_BOLD);
    cli_print("\n%s:", heading);
    cli_style(CLI_PLAIN);
    cli_print("\n");
}

static void print_group(const cli_group *group) {
    print_heading(group->title);
    for (const cli_option *option = group->options; option->name; option++)
        if (!option->hidden)
            print_entry(cli_option_synopsis(option), cli_option_description(option),
                        DESCRIPTION_COLUMN);
}

static void print_examples(const char *examples) {
    print_heading("Examples");
    while (*examples) {
        int length = (int)strcspn(examples, "\n");
        cli_print("  %.*s\n", length, examples);
        examples += length + (examples[length] == '\n');
    }
}

void cli_print_help(const cli_command *command, const char *title) {
    const char *operands = command->run ? command->operands : "COMMAND";
    cli_print("Usage: %s%s%s [OPTION...]\n\n", title, operands ? " " : "",
              operands ? operands : "");
    print_wrapped(cli_format("%s. %s", command->summary, command->details ? command->details : ""),
                  0);
    if (!command->run) print_heading("Commands");
    for (const cli_command *const *each = command->subcommands; *each; each++)
        if (!(*each)->hidden) print_entry((*each)->name, (*each)->summary, 14);
    if (command->examples) print_examples(command->examples);
    for (const cli_group *const *group = command->groups; *group; group++) print_group(*group);
    if (command->run)
        print_group(&cli_common_options);
    else
        cli_print("\n`%s COMMAND --help` lists a command's options.\n", title);
}

void cli_visit_commands(const cli_command *command, const char *title, cli_command_fn visit,
                        void *context) {
    if (command->hidden) return;
    visit(context, command, title);
    for (const cli_command *const *each = command->subcommands; *each; each++)
        cli_visit_commands(*each, cli_format("%s %s", title, (*each)->name), visit, context);
}

void cli_print_document(ane_text *text, cJSON *result) {
    const char *document = cli_keep(text);
    cli_json_text(result, "text", document);
    if (!cli_output.json) cli_print("%s", document);
}
