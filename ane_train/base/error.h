// Records a failure for ane_last_error().
#pragma once

#include <ane_train.h>

#define ANE_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

enum { ANE_ERROR_CAPACITY = 1024 };

// The arguments may include ane_last_error(), to add the place to a cause.
void ane_set_error(const char *format, ...) ANE_PRINTF(1, 2);

// Records the message and gives `status`. It is a macro so that analysers see which status results.
#define ane_fail(status, ...) (ane_set_error(__VA_ARGS__), (status))
#define ane_fail_memory() ane_fail(ANE_E_MEMORY, "out of memory")

#define ANE_TRY(call)                      \
    do {                                   \
        ane_status try_status = (call);    \
        if (try_status) return try_status; \
    } while (0)

// Fails a public call whose argument is NULL.
#define ANE_REQUIRE(pointer)                                                                   \
    do {                                                                                       \
        if (!(pointer)) return ane_fail(ANE_E_ARGUMENT, "%s: %s is NULL", __func__, #pointer); \
    } while (0)
