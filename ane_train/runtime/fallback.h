// Chooses the rung, and falls back to a more restricted one when the device fails.
#pragma once

#include "ane_train/runtime/state.h"

// The progress of one search for a working rung. It starts as {0}.
typedef struct {
    unsigned probed;   // This has a bit for each choice of a dialect, a route and ports.
    bool retried;      // The pass has been given a second try after the probe passed.
    bool restricted;   // A restriction has been added.
    bool call_failed;  // A fallback was due to a failed call, such as a load into a full pool.
} ane_runtime_rung_search;

// Starts on the rung that the config names, or else on the one on which the probe is known to pass.
ane_status ane_runtime_choose_first_rung(ane_runtime_state *runtime);
// Adds the restrictions that the pass needed in an earlier run. Sets *key to the name of its
// record.
ane_status ane_runtime_recall_rung(ane_runtime_state *runtime, const ane_pass *pass, ane_hash *key);
// Records the restrictions that a search ended with, unless they may be due to other processes.
void ane_runtime_remember_rung(const ane_runtime_state *runtime,
                               const ane_runtime_rung_search *search, ane_hash key);
// Moves to the next rung worth trying, and sends an event. Once in a search it may instead keep the
// rung for a second try. Fails if nothing is left to try.
ane_status ane_runtime_fall_back(ane_runtime_state *runtime, const ane_pass *pass,
                                 ane_runtime_rung_search *search);
// Sets the rung, and the session's info. Unless `why` is NULL, it is reported as a fallback.
void ane_runtime_set_rung(ane_runtime_state *runtime, ane_rung rung, const char *why);
// Compiles and checks a tiny, plain program with the rung's dialect, route and ports.
ane_status ane_runtime_probe(ane_runtime_state *runtime, ane_rung rung);
