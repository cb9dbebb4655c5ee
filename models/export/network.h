// Copies a model's network, in evaluation mode, into the graph that is exported.
#pragma once

#include "models/model.h"

#define ANE_EXPORT_REFUSE(format, reason, ...) \
    ane_fail(ANE_E_ARGUMENT, "cannot be exported to %s: " reason, format, __VA_ARGS__)

// Appends the network to the graph of `sample`, which takes the place of its input "x". Whatever
// does not depend on that input is computed now, and becomes a constant. A network that fits one
// batch size only is refused, in a message that names `format`.
ane_status ane_export_add_network(const ane_model *model, const char *format, ane_value *sample,
                                  ane_value **output);
