// Matches a file's tensors to a model's parameters. Other frameworks name their layers otherwise
// ("fc1.weight", "layers.0.weight"), and MLX keeps a convolution's channels last.
#pragma once

#include "ane_train/session/session.h"

typedef struct {
    // The caller sets these three.
    const ane_session *session;
    const ane_tensor_file *file;
    // This marks the parameters that may have another length on axis 0 in the file, or is NULL.
    const bool *resizable;

    const ane_file_tensor **tensors;  // This has the file's tensor for each parameter.
    bool by_name;                     // The file has all of the model's names.
    bool channels_last;               // Its convolutions are [out, height, width, in].
    bool layout_assumed;  // Its convolutions fit either way, and nothing says who wrote them.
} ane_import_match;

// Fails unless each parameter has one tensor and no weights are left over. The caller frees
// match->tensors whatever the status.
ane_status ane_import_match_tensors(ane_import_match *match);
