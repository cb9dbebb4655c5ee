// Part of <ane_train.h>: statuses and versions.
#pragma once

#define ANE_VERSION_MAJOR 1
#define ANE_VERSION_MINOR 1
#define ANE_VERSION_PATCH 0

typedef enum {
    ANE_OK,
    ANE_E_ARGUMENT,       // The call cannot take a value, a name or a shape.
    ANE_E_FORMAT,         // A file or text is damaged, ambiguous or over a limit.
    ANE_E_IO,             // The system could not read or write.
    ANE_E_MEMORY,         // An allocation failed, or would not fit in memory.
    ANE_E_UNAVAILABLE,    // This machine or build lacks what was asked for.
    ANE_E_DEVICE,         // The device failed, or gave wrong values.
    ANE_E_COMPILE_LIMIT,  // The system compiles no more for this process: resume in a new one.
    ANE_E_DIVERGED,       // The loss or the gradients stay out of range.
} ane_status;

// Describes this thread's latest failure. Valid until its next failing call.
ANE_API const char *ane_last_error(void);
// Gives the version of the library that is running, such as "1.0.0".
ANE_API const char *ane_version(void);
