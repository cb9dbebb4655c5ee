// Keeps what fallbacks have found out in the machine's cache folder, so that a later run need not
// wait for the same failures. The records are for one release of the library. No call reports a
// failure, because without a record the runtime only has to search again. `machine` may be NULL,
// and then nothing is read or written.
#pragma once

#include "ane_train/base/hash.h"
#include "ane_train/compiler/rung.h"

// The probe tests these flags. They depend on the machine, and the others on the model too.
enum { ANE_RUNG_PROBED = ANE_RUNG_DIALECT_AND_ROUTE | ANE_RUNG_CHANNEL_PORTS };

typedef enum {
    ANE_RUNTIME_PROBE_UNTRIED,
    ANE_RUNTIME_PROBE_PASSED,
    ANE_RUNTIME_PROBE_FAILED,
} ane_runtime_probe_record;

// These keep how a small matmul did on `route`, in the dialect and with the ports of `rung`.
ane_runtime_probe_record ane_runtime_read_probe(const char *machine, ane_route route,
                                                ane_rung rung);
void ane_runtime_record_probe(const char *machine, ane_route route, ane_rung rung, bool passed);

// These keep the restrictions that a pass needed. `programs` is a hash of its programs on the top
// rung. Without a record, there are no restrictions.
ane_rung ane_runtime_read_rung(const char *machine, ane_hash programs);
void ane_runtime_record_rung(const char *machine, ane_hash programs, ane_rung rung);
