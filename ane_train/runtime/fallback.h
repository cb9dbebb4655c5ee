// Chooses the rung, and falls back to a more restricted one when the device fails.
#pragma once

#include "ane_train/runtime/state.h"

// The progress of one search for a working rung. It starts as {0}.
typedef struct {
    unsigned pairs_tried;  // This has a bit for each pair of a dialect and a route.
} ane_runtime_rung_search;

// Starts on the rung that the config names, or else on the one recorded for the machine.
ane_status ane_runtime_choose_first_rung(ane_runtime_state *runtime);
// Moves to the next rung worth trying, and sends an event. Fails if there is none.
ane_status ane_runtime_fall_back(ane_runtime_state *runtime, ane_runtime_rung_search *search);
// Sets the rung, and the session's info. Unless `why` is NULL, it is reported as a fallback.
void ane_runtime_set_rung(ane_runtime_state *runtime, ane_rung rung, const char *why);
// Compiles and checks a tiny, plain program in the rung's dialect and on its route.
ane_status ane_runtime_probe(ane_runtime_state *runtime, ane_rung rung);
