// Stopping a run cleanly.
#pragma once

#include <stdbool.h>

// From now on Ctrl-C, SIGTERM and SIGHUP only ask for a stop. Asking again ends the process.
void cli_signals_catch(void);
bool cli_stop_requested(void);
// Blocks those signals until the next cli_signals_catch(), even across an exec.
void cli_signals_hold(void);
