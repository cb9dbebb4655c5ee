// `ane-train completion`: scripts for bash, zsh and fish. Each asks the hidden `complete` command
// for its candidates, so that none can fall behind the tables.
#include <string.h>

#include "cli/cli.h"
#include "cli/support/help.h"

// `complete` prints this in place of a candidate, to have the shell offer files too.
#define FILES ":files"

static const struct {
    const char *shell, *script;
} scripts[] = {
    {"bash",
     "_ane_train() {\n"
     "    local word=${COMP_WORDS[COMP_CWORD]} candidate files=\n"
     "    [[ $word == = ]] && word=\n"
     "    COMPREPLY=()\n"
     "    while IFS=$'\\t' read -r candidate _; do\n"
     "        if [[ $candidate == " FILES " ]]; then\n"
     "            files=1\n"
     "        elif [[ $candidate == \"$word\"* ]]; then\n"
     "            COMPREPLY+=(\"$candidate\")\n"
     "        fi\n"
     "    done < <(\"${1/#\\~/$HOME}\" complete -- \"${COMP_WORDS[@]:1:COMP_CWORD}\" 2>/dev/null)\n"
     "    [[ $files ]] || return 0\n"
     "    while IFS= read -r candidate; do\n"
     "        COMPREPLY+=(\"$candidate\")\n"
     "    done < <(compgen -f -- \"$word\")\n"
     "}\n"
     "complete -o filenames -F _ane_train ane-train\n"},
    {"zsh",
     "#compdef ane-train\n"
     "_ane-train() {\n"
     "    local line files result=1\n"
     "    local -a candidates\n"
     "    for line in ${(f)\"$(${~words[1]} complete -- \"${(@)words[2,CURRENT]}\" "
     "2>/dev/null)\"}; do\n"
     "        if [[ $line == " FILES " ]]; then\n"
     "            files=1\n"
     "        else\n"
     "            candidates+=(\"${line/$'\\t'/:}\")\n"
     "        fi\n"
     "    done\n"
     "    compset -P '--*='\n"
     "    _describe ane-train candidates && result=0\n"
     "    [[ -n $files ]] && _files && result=0\n"
     "    return result\n"
     "}\n"
     "if [[ $funcstack[1] == _ane-train ]]; then\n"
     "    _ane-train \"$@\"\n"
     "else\n"
     "    compdef _ane-train ane-train\n"
     "fi\n"},
    {"fish",
     "function __ane_train_complete\n"
     "    set -l words (commandline -opc)\n"
     "    set -l word (commandline -ct)\n"
     "    set -l program $words[1]\n"
     "    set -e words[1]\n"
     "    set -l flag (string match -r -- '^--[^=]*=' \"$word\")\n"
     "    for line in ($program complete -- $words \"$word\" 2>/dev/null)\n"
     "        if test \"$line\" = " FILES "\n"
     "            set line (__fish_complete_path (string replace -r -- '^--[^=]*=' '' \"$word\"))\n"
     "        end\n"
     "        printf '%s\\n' \"$flag\"$line\n"
     "    end\n"
     "end\n"
     "complete -c ane-train -f -a '(__ane_train_complete)'\n"},
};

static cli_status print_script(const cli_call *call) {
    for (size_t i = 0; i < ANE_LENGTH(scripts); i++) {
        if (strcmp(scripts[i].shell, call->operands[0]) != 0) continue;
        ane_text text = {0};
        ane_text_printf(&text, "%s", scripts[i].script);
        cli_print_document(&text, call->result);
        return CLI_DONE;
    }
    return cli_usage("the shell must be bash, zsh or fish, not \"%s\"",
                     cli_safe(call->operands[0]));
}

const cli_command cli_completion_command = {
    .name = "completion",
    .operands = "bash|zsh|fish",
    .summary = "Print a script that completes ane-train's commands and options in a shell",
    .examples =
        "eval \"$(ane-train completion bash)\"\n"
        "ane-train completion fish | source",
    .run = print_script,
};

static void offer_words(const char *words, bool files) {
    const char *word;
    for (int i = 0; (word = cli_word(words, i)); i++)
        if (cli_is_keyword(word)) cli_print("%s\n", word);
    if (files) cli_print(FILES "\n");
}

static void offer_options(const cli_group *group) {
    for (const cli_option *option = group->options; option->name; option++) {
        const char *synopsis = cli_option_synopsis(option);
        if (!option->hidden)
            cli_print("%.*s\t%s\n", (int)strcspn(synopsis, " "), synopsis, option->help);
    }
}

// Returns the option whose value the last word is, or NULL. bash splits "--flag=value" into three
// words.
static const cli_option *option_awaiting_value(const cli_command *command, char **words,
                                               int count) {
    int at = count - 1;
    if (strncmp(words[at], "--", 2) != 0 || !strchr(words[at], '=')) at--;
    if (at >= 0 && strcmp(words[at], "=") == 0) at--;
    if (at < 0 || strncmp(words[at], "--", 2) != 0) return NULL;
    const char *name = words[at] + 2;
    if (at == count - 1) name = cli_format("%.*s", (int)strcspn(name, "="), name);
    const cli_option *option = cli_find_option(command, name);
    return option && option->type != CLI_FLAG ? option : NULL;
}

static cli_status complete(const cli_call *call) {
    const cli_command *command = &cli_program;
    for (int i = 0; command && !command->run && i < call->count - 1; i++)
        command = cli_find_subcommand(command, call->operands[i]);
    if (!command) return CLI_DONE;
    for (const cli_command *const *each = command->subcommands; *each; each++)
        if (!(*each)->hidden) cli_print("%s\t%s\n", (*each)->name, (*each)->summary);
    if (!command->run) return CLI_DONE;
    const cli_option *option = option_awaiting_value(command, call->operands, call->count);
    if (option) {
        offer_words(option->value, option->type == CLI_PATH);
    } else if (command->operands && call->operands[call->count - 1][0] != '-') {
        const char *operands = command->operands;
        offer_words(operands, strpbrk(operands, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != NULL);
    } else {
        for (const cli_group *const *group = command->groups; *group; group++)
            offer_options(*group);
        offer_options(&cli_common_options);
    }
    return CLI_DONE;
}

const cli_command cli_complete_command = {
    .name = "complete",
    .operands = "WORD...",
    .summary = "List what the last word could be",
    .run = complete,
    .hidden = true,
};
