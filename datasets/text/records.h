// Reads JSON lines, or a JSON array of the same records. The records' tokens follow one another in
// one text, and each record ends with the end token. A pair is a record with a prompt and a
// completion. A data set of pairs also has `labels`, which hold the token after each token, or
// ANE_TEXT_NO_TARGET where that does not count.
#pragma once

#include "datasets/dataset.h"

enum { ANE_TEXT_NO_TARGET = -1 };

// Tells from the file's ending, or else from its first line, whether it is JSON lines.
ane_status ane_text_holds_records(const char *source, const ane_text *text, bool *out);
// Appends the records' tokens to `out`, and sets `data->labels` if they are pairs.
ane_status ane_text_read_records(const ane_text *text, ane_data *data, ane_tokens *out);

// Returns where the pair that starts at `start` ends.
size_t ane_text_pair_end(const ane_data *data, size_t start);
// Returns the number of pairs, which is 0 for any other data.
size_t ane_text_count_pairs(const ane_data *data);
// Returns a place to cut a text in two. That is `wanted`, unless it would divide a pair: then it
// is that pair's start or, for the first pair, its end.
size_t ane_text_cut_near(const ane_data *data, size_t wanted);
