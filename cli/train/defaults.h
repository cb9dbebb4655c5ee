// The settings that the command chooses from the data and the model, where the user gave none.
#pragma once

#include "cli/train/setup.h"

// Fills in cli_settings.config. `spec` is that of the model that the run starts from, or NULL.
void cli_choose_defaults(const ane_data_info *data, const char *spec);
// Returns mixed if the settings freeze nearly all of the model, and otherwise inputs.
ane_weights cli_usual_weights(void);
