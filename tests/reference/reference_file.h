// Reading the files that generate.py writes. README.md lists their keys.
#pragma once

#include "ane_train/base/safetensors.h"
#include "tests/support/sessions.h"
#include "tests/support/tensors.h"

// One case of an open file.
typedef struct {
    const ane_tensor_file *file;
    const char *name;
} reference;

// Opens data/SUBJECT.safetensors. The test fails unless it has exactly `cases` cases, which are
// counted by a key that each of them has.
ane_tensor_file reference_file_open(const char *subject, const char *key, size_t cases);
// The case's tensor PREFIXNAME, or NULL.
const ane_file_tensor *reference_find(reference ref, const char *prefix, const char *name);
// The case's tensors whose keys start with `prefix`, named by the rest of their keys.
tensor_list reference_read(reference ref, const char *prefix);
// Writes those tensors to the session.
void reference_write(reference ref, const char *prefix, ane_session *session);
