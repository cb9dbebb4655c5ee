// Tells users where a named tensor is in the device's memory.
#pragma once

#include "ane_train/runtime/plan.h"

// *out is owned by the plan, and valid until the next call.
ane_status ane_runtime_find_surface(ane_runtime_plan *plan, const char *name,
                                    const ane_surface_info **out);
