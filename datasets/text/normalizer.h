// The "normalizer" of a tokenizer.json, which rewrites text before it is split.
#pragma once

#include "ane_train/base/text.h"
#include "datasets/text/json_files.h"

enum { ANE_MOST_NORMALIZERS = 8 };

// Start it as {0}, which changes nothing.
typedef struct {
    const struct ane_normalizer_kind *steps[ANE_MOST_NORMALIZERS];
    size_t count;
} ane_normalizer;

// Appends the steps that `json` describes. It may be NULL.
ane_status ane_normalizer_read(const cJSON *json, ane_normalizer *normalizer);
// Replaces the contents of `out` by the normalized form of some valid UTF-8.
ane_status ane_normalizer_apply(const ane_normalizer *normalizer, const char *text, size_t length,
                                ane_text *out);
