// Compiles the patterns of a tokenizer.json with PCRE2.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "ane_train/base/error.h"

// Compiles a regular expression that was written for Oniguruma, which the `tokenizers` library
// uses. Syntax that PCRE2 would read otherwise is rewritten or refused. With `literal`, the pattern
// is plain text. The caller frees *out with pcre2_code_free().
ane_status ane_pattern_compile(const char *pattern, bool literal, pcre2_code **out);
// Records the message for one of PCRE2's error codes.
ane_status ane_pattern_fail(int code);
