// What the doctor, the benchmark and the guard share. Apple's framework may raise an exception or
// hang, and C can catch neither, so whatever is untried runs in a child process.
#pragma once

#include "cli/cli.h"

// The words of --backend and --route, in the order of their enums.
#define CLI_BACKENDS "auto|ane|sim|cpu"
#define CLI_ROUTES "auto|client|memory"
extern const cli_group cli_device_options;  // It has --backend, --route and --quirk.
extern const cli_group cli_timeout_options;

// A child runs one of the library's probes, or one of these two short training runs.
#define CLI_PROBE_TRAIN "train"
#define CLI_PROBE_TRAIN_BAKED "train-baked"

// Runs a probe in a child. The record has "probe", "status" and "summary", and may have "quirks"
// and "details". The status is "passed", "failed", "crashed", "hung", or "error" for a child that
// could not run the probe. It holds no path of the user's. The caller frees it.
cJSON *cli_probe_spawn(const ane_config *config, const char *probe, const char *dialect);
// Runs the probe in the child that cli_probe_spawn() started, and prints its record.
cli_status cli_probe_serve(const char *probe, const char *dialect);

// Returns the record's string at `key`, or "" if there is none.
const char *cli_record_text(const cJSON *record, const char *key);
bool cli_record_is(const cJSON *record, const char *status);
// Counts the probe's checks that had this outcome, such as "not compiled", or all if it is NULL.
int cli_record_count(const cJSON *record, const char *outcome);
// Returns whether the child crashed or hung.
bool cli_record_is_fatal(const cJSON *record);

// Stores how a route did on this machine, for cli_guard_device() and the library.
void cli_guard_remember(ane_machine *machine, ane_route route, const cJSON *record);

// Fills in a record's status, summary and details.
ane_status cli_doctor_train(const ane_config *given, cJSON *record);
// Returns an array of the paths of Apple's compiled bundles that this user may read.
cJSON *cli_doctor_bundles(void);
// Returns the text with "<path>" in place of each path outside the system's folders.
const char *cli_without_paths(const char *text);
