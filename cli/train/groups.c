#include "cli/train/groups.h"

#include <string.h>

#include "cli/cli.h"

typedef struct {
    const char *names;
    float lr, weight_decay;
} parameter_group;

static parameter_group *groups;
static size_t group_count;

// Reads the number or the word "auto" after the colon at *at, and moves past it.
static cli_status read_figure(const char **at, const char *what, float *out) {
    int length = (int)strcspn(++*at, ":,");
    const cli_option figure = {what, CLI_FLOAT, out, .value = "X|auto"};
    const char *problem = cli_option_set(&figure, cli_format("%.*s", length, *at));
    *at += length;
    return problem ? cli_usage("--group: the %s %s", what, problem) : CLI_DONE;
}

cli_status cli_groups_parse(void) {
    group_count = 0;
    for (const char *at = cli_settings.groups; at && *at; at += *at == ',') {
        const char *start = at;
        at += strcspn(at, ":");
        groups = cli_grow(groups, group_count, sizeof *groups);
        parameter_group *group = &groups[group_count++];
        *group =
            (parameter_group){cli_format("%.*s", (int)(at - start), start), ANE_AUTO, ANE_AUTO};
        bool has_names_and_rate = at > start && *at == ':';
        if (has_names_and_rate) CLI_TRY(read_figure(&at, "rate", &group->lr));
        if (has_names_and_rate && *at == ':')
            CLI_TRY(read_figure(&at, "decay", &group->weight_decay));
        if (!has_names_and_rate || *at == ':')
            return cli_usage("--group must be NAMES:LR or NAMES:LR:DECAY, such as 0:1e-4, not %s",
                             cli_safe(start));
    }
    return CLI_DONE;
}

ane_status cli_groups_apply(ane_trainer *trainer) {
    ane_status status = ANE_OK;
    for (size_t i = 0; !status && i < group_count; i++)
        status = ane_optimizer_set_group(ane_trainer_optimizer(trainer), groups[i].names,
                                         groups[i].lr, groups[i].weight_decay);
    return status;
}
