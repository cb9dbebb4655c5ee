// Running an example, and reading what it prints.
#pragma once

#include "tests/support/support.h"

// Runs the example in the temporary folder, and gives its output. The test fails if it does.
const char *run_example(const char *name, const char *arguments);
// Reads the number after the last `label`.
double figure(const char *text, const char *label);
