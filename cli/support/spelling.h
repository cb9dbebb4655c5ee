// Matching the names that users type, and guessing what a mistyped one was meant to be.
#pragma once

#include <stdbool.h>

// Compares two names, ignoring letter case and taking an underscore or a space for a dash.
bool cli_same_name(const char *a, const char *b);

// A search for the candidate that is closest to a mistyped word. Start from {.typed = word}, and
// offer each candidate.
typedef struct {
    const char *typed;
    const char *best;  // This is NULL while no candidate is close.
    int distance;
} cli_guess;

// Returns whether the candidate is the best so far.
bool cli_guess_offer(cli_guess *guess, const char *candidate);
