// Reads and writes train's settings as a JSON file, for --config and for a run's config.json.
#pragma once

#include "cli/support/options.h"

enum { CLI_CONFIG_VERSION = 1 };

// Gives an option's name with underscores in place of dashes.
const char *cli_config_key(const cli_option *option);
// Sets the options that are not given yet. With `note_changes`, it also prints a note for each
// given option whose value differs from the file's.
cli_status cli_config_read(const char *path, bool note_changes);
// Returns every setting that shapes a run, with absolute paths. The caller deletes the result.
cJSON *cli_config_json(void);
cli_status cli_config_write(const char *path);
// Writes only the settings that the user gave, so that a resumed run still chooses the others.
cli_status cli_config_write_given(const char *path);
