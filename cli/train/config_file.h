// train's settings as a JSON file: --config, and a run's config.json.
#pragma once

#include "cli/support/options.h"

enum { CLI_CONFIG_VERSION = 1 };

// The name of an option, with underscores.
const char *cli_config_key(const cli_option *option);
// Sets the options that are not given yet. With `note_changes`, it names those that differ.
cli_status cli_config_read(const char *path, bool note_changes);
// Every setting that shapes a run, with paths that hold from any working folder.
cJSON *cli_config_json(void);
cli_status cli_config_write(const char *path);
