// Writes the folder that is a Core ML package.
#pragma once

#include "ane_train/base/text.h"
#include "ane_train/mil/blob.h"

// `model` is the message Model. The path must end in ".mlpackage". A package that is there is
// replaced, but nothing else is. A failure leaves everything as it was.
ane_status ane_coreml_save_package(const char *path, const ane_text *model,
                                   const ane_mil_blob *weights);
