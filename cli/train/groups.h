// --group NAMES:LR[:DECAY], which gives some parameters a rate and a weight decay of their own.
#pragma once

#include "cli/support/output.h"

// Reads cli_settings.groups, in which commas separate both the groups and the names within one.
cli_status cli_groups_parse(void);
// Gives the groups that were read to the trainer's optimizer.
ane_status cli_groups_apply(ane_trainer *trainer);
