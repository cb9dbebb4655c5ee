// The running program.
#pragma once

// Remembers argv[0], for systems that cannot say where the program is.
void cli_process_start(const char *name);
// Returns the path of this program, for starting it again.
const char *cli_executable(void);
// Returns the seconds on a clock that never goes back.
double cli_now(void);
