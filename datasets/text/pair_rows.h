// Fits pairs of a prompt and a completion into the rows of a batch, one pair to a row. A text that
// does not fill one window is a single row of the same kind.
#pragma once

#include "datasets/dataset.h"

// This is the part of a pair that a row holds, as a range of the data set's samples.
typedef struct {
    size_t start, length;
} ane_text_row;

// Returns the number of such rows, which is 0 if the data is read in whole windows or is not text.
size_t ane_text_count_rows(const ane_data *data, size_t window);
// Plans a row of at most `window` inputs for each pair, and adds a line to `notes` if any is cut.
// A pair that is too long loses the start of its prompt, down to half the window, and then the end
// of its completion. So every row has a target that counts. The caller frees *out.
ane_status ane_text_plan_rows(const ane_data *data, size_t window, ane_text *notes,
                              ane_text_row **out);
// Writes a row's `window` inputs and targets. The padding has no targets.
void ane_text_fill_row(const ane_data *data, ane_text_row row, size_t window, int32_t *x,
                       int32_t *y);
