// The public handle for a text and its weight files.
#pragma once

#include "ane_train/mil/check.h"

enum { MIL_CHIPS = 4 };

struct ane_mil {
    ane_bytes text;
    ane_mil_weight_file *files;  // Their paths and data are owned.
    size_t file_count, file_capacity;

    // What the latest calls lent.
    mil_findings findings;
    ane_mil_report report;
    ane_mil_estimate_info estimates[MIL_CHIPS];
    ane_text converted;
};

// Free *out either way.
ane_status ane_mil_check_source(const ane_mil *mil, mil_checked *out);
