// ane-train: train neural networks on Apple's Neural Engine, on a simulator of it, or on the CPU.
// Include this header only. The rules that hold for every call:
//
// - A call that can fail returns an ane_status, and ane_last_error() describes the failure.
//   Nothing in the library prints, exits or aborts.
// - Results come last. A handle that could not be made is set to NULL, and every *_free accepts
//   NULL. A `const` result is owned by its handle, and valid until the next call of the same kind.
// - A handle is used by one thread at a time. Separate handles are independent.
// - A struct that starts with `size` comes from its *_default() function. Later releases add
//   fields at the end of these and of the `const` results, and values at the end of enums.
#ifndef ANE_TRAIN_H
#define ANE_TRAIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define ANE_API __attribute__((visibility("default")))
#else
#define ANE_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

// Each of these depends only on those before it.
// clang-format off
#include "ane_train/status.h"
#include "ane_train/graph.h"
#include "ane_train/ops.h"
#include "ane_train/losses.h"
#include "ane_train/layers.h"
#include "ane_train/config.h"
#include "ane_train/session.h"
#include "ane_train/optimizer.h"
#include "ane_train/data.h"
#include "ane_train/hub.h"
#include "ane_train/model.h"
#include "ane_train/lora.h"
#include "ane_train/export.h"
#include "ane_train/metrics.h"
#include "ane_train/trainer.h"
#include "ane_train/plan.h"
#include "ane_train/diagnostics.h"
#include "ane_train/mil.h"
#include "ane_train/device.h"
// clang-format on

#ifdef __cplusplus
}
#endif

#endif
