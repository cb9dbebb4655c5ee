// Checking a program: first that it is valid MIL, then that the ANE would take it.
#pragma once

#include "ane_train/mil/blob.h"
#include "ane_train/mil/findings.h"
#include "ane_train/mil/hardware_limits.h"
#include "ane_train/mil/ops.h"

enum { MIL_MAX_ANE_RANK = ANE_MIL_MAX_DEVICE_RANK };

typedef struct {
    mil_tree tree;  // Empty unless `parsed`.
    bool parsed;
    mil_findings findings;
    const ane_mil_weight_file *files;  // Borrowed.
    size_t file_count;
} mil_checked;

// Fails only for want of memory. Free *out either way. If there are no errors, every name is
// resolved, and every statement but constants and unknown ops has its `call`.
ane_status ane_mil_check_text(const char *text, size_t size, const ane_mil_weight_file *files,
                              size_t file_count, mil_checked *out);
void ane_mil_checked_free(mil_checked *checked);

// The file that a BLOBFILE names, or NULL.
const ane_mil_weight_file *ane_mil_file_of(const mil_checked *checked, const mil_value *value);
// Finds a BLOBFILE's data in its file, and verifies its type and size.
ane_status ane_mil_read_blob(const ane_mil_weight_file *file, const mil_value *value,
                             ane_blob_tensor *out);
// Whether a variable is known at compile time: a constant, or a compressed weight.
bool ane_mil_is_constant(const mil_variable *variable);

// The passes, in order.

// Points each operand at its variable.
ane_status ane_mil_check_names(mil_checked *checked);
void ane_mil_check_blobs(mil_checked *checked);
// Verifies constants, arguments and results, and gives statements their `call`.
ane_status ane_mil_check_types(mil_checked *checked);
// The ANE's restrictions on each statement, and on the program as a whole.
void ane_mil_check_ops(mil_checked *checked, const mil_block *block);
void ane_mil_check_program(mil_checked *checked);

// For the passes. Says what is wrong with a value's contents, or gives NULL.
const char *ane_mil_value_fault(const mil_value *value);
// The restrictions on the shape of one input or result.
void ane_mil_check_variable(mil_findings *findings, const mil_variable *variable);
