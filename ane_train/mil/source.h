// The public handle for a text and its weight files.
#pragma once

#include "ane_train/mil/check.h"

enum { MIL_CHIPS = 6 };

struct ane_mil {
    ane_bytes text;
    ane_mil_weight_file *files;  // The handle owns their paths and data.
    size_t file_count, file_capacity;

    // The public calls return pointers into these, each valid until that call is made again.
    mil_findings findings;
    ane_mil_report report;
    ane_mil_estimate_info estimates[MIL_CHIPS];
    ane_text converted;
};

// Checks the handle's text and files. Free *out whether or not this fails.
ane_status ane_mil_check_source(const ane_mil *mil, mil_checked *out);
