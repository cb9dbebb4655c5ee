#include "datasets/text/pair_rows.h"

#include "datasets/text/records.h"

size_t ane_text_count_rows(const ane_data *data, size_t window) {
    return data->info.pairs ? data->info.pairs : data->info.samples <= window;
}

ane_status ane_text_plan_rows(const ane_data *data, size_t window, ane_text *notes,
                              ane_text_row **out) {
    ane_text_row *rows = *out = ane_alloc(ane_text_count_rows(data, window), sizeof *rows);
    if (!rows) return ANE_E_MEMORY;
    if (!data->info.pairs) rows[0] = (ane_text_row){0, data->info.samples - 1};
    size_t pairs_cut = 0, prompt_lost = 0, completion_lost = 0, longest = 0;
    for (size_t i = 0, start = 0; i < data->info.pairs; i++) {
        size_t end = ane_text_pair_end(data, start), prompt = 1;
        while (data->labels[start + prompt - 1] == ANE_TEXT_NO_TARGET) prompt++;
        size_t inputs = end - start - 1;  // The end token is only a target.
        size_t excess = inputs - ANE_MIN(inputs, window);
        size_t skipped = ANE_MIN(excess, prompt - ANE_MIN(prompt, (window + 1) / 2));
        rows[i] = (ane_text_row){start + skipped, inputs - excess};
        pairs_cut += excess > 0;
        prompt_lost += skipped;
        completion_lost += excess - skipped;
        longest = ANE_MAX(longest, inputs);
        start = end;
    }
    if (pairs_cut)
        ane_text_printf(notes,
                        "The window of %zu tokens cuts %zu of %zu record%s. The tokens lost are "
                        "%zu from the starts of prompts and %zu from the ends of completions. A "
                        "window of %zu would hold every record.\n",
                        window, pairs_cut, data->info.pairs, ane_data_plural(data->info.pairs),
                        prompt_lost, completion_lost, longest);
    return ane_text_status(notes);
}

void ane_text_fill_row(const ane_data *data, ane_text_row row, size_t window, int32_t *x,
                       int32_t *y) {
    const int32_t *tokens = ane_data_row(data, row.start);
    const int32_t *labels = data->labels ? data->labels + row.start : tokens + 1;
    int32_t padding = ANE_MAX(ane_tokenizer_end(data->schema.tokenizer), 0);
    for (size_t i = 0; i < window; i++) {
        x[i] = i < row.length ? tokens[i] : padding;
        y[i] = i < row.length ? labels[i] : ANE_TEXT_NO_TARGET;
    }
}
