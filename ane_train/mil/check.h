// Checks a program: first that it is valid MIL, then that the ANE would accept it.
#pragma once

#include "ane_train/mil/blob.h"
#include "ane_train/mil/findings.h"
#include "ane_train/mil/hardware_limits.h"
#include "ane_train/mil/ops.h"

typedef struct {
    mil_tree tree;  // The tree is empty unless `parsed` is true.
    bool parsed;
    mil_findings findings;
    const ane_mil_weight_file *files;  // The caller owns these.
    size_t file_count;
} mil_checked;

// Checks a text. Faults in it become findings, so the call fails only when memory runs out. Free
// *out either way. If no finding is an error, then every name is resolved, and every statement has
// its `call`, except constants and unknown ops.
ane_status ane_mil_check_text(const char *text, size_t size, const ane_mil_weight_file *files,
                              size_t file_count, mil_checked *out);
void ane_mil_checked_free(mil_checked *checked);

// Gives the file that a BLOBFILE names, or NULL if it is absent.
const ane_mil_weight_file *ane_mil_file_of(const mil_checked *checked, const mil_value *value);
// Finds a BLOBFILE's data in its file, and verifies its type and size.
ane_status ane_mil_read_blob(const ane_mil_weight_file *file, const mil_value *value,
                             ane_mil_blob_tensor *out);
// Tells whether a variable is known at compile time, as a constant or a compressed weight is.
bool ane_mil_is_constant(const mil_variable *variable);

// ane_mil_check_text() runs these passes, in this order.

// Points each operand at its variable.
ane_status ane_mil_check_names(mil_checked *checked);
void ane_mil_check_blobs(mil_checked *checked);
// Verifies constants, arguments and results, and gives statements their `call`.
ane_status ane_mil_check_types(mil_checked *checked);
// These two check the ANE's restrictions on each statement, and on the program as a whole.
void ane_mil_check_ops(mil_checked *checked, const mil_block *block);
void ane_mil_check_program(mil_checked *checked);

// Says how a value's contents differ from its type, or gives NULL if they fit.
const char *ane_mil_value_fault(const mil_value *value);
// Checks the ANE's restrictions on the shape of one input or result.
void ane_mil_check_variable(mil_findings *findings, const mil_variable *variable);
