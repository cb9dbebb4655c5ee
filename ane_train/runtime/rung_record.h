// Keeps the rung that last worked on a machine in the cache folder. Neither call reports a failure,
// because without the record the runtime only has to search again.
#pragma once

#include "ane_train/compiler/rung.h"

// `machine` may be NULL, and then nothing is read or written.
ane_rung ane_runtime_read_rung(const char *machine, ane_weights weights);
void ane_runtime_record_rung(const char *machine, ane_weights weights, ane_rung rung);
