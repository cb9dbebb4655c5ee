// Replaces the run in a folder without ever losing it. The caller must hold the folder's lock.
//
// 1. The new run's config.json and first checkpoint are written to RUN/.incoming.
// 2. RUN/.incoming/old is created. From here on the new run is the folder's run.
// 3. The old files move into RUN/.incoming/old, and the new ones move up into RUN.
// 4. RUN/.incoming/old is renamed to RUN/replaced-N, which stays until a run here finishes.
//
// After a kill, cli_overwrite_recover() undoes step 1, or completes steps 3 and 4.
#pragma once

#include "cli/support/output.h"

#define CLI_INCOMING_FOLDER ".incoming"

// Makes the trainer's run, with the current settings, the run in `folder`.
cli_status cli_overwrite(const char *folder, ane_trainer *trainer);
// Settles an overwrite that was cut short, and does nothing if there was none.
cli_status cli_overwrite_recover(const char *folder);
// Returns the path of the run that was replaced last, or NULL if none is kept.
const char *cli_replaced_run(const char *folder);
// Removes all the replaced runs, once the run that replaced them has finished.
cli_status cli_remove_replaced_runs(const char *folder);
