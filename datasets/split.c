// Copies a data set, or holds out a share of it. Both parts keep their samples in the order that
// they had.
#include <math.h>
#include <string.h>

#include "ane_train/base/random.h"
#include "datasets/dataset.h"
#include "datasets/text/records.h"

static ane_status allocate_like(const ane_data *data, ane_data *part) {
    size_t samples = part->info.samples,
           target_bytes = ane_data_target_length(data) * sizeof(float);
    if (data->x && !(part->x = ane_alloc(samples, ane_data_row_bytes(data)))) return ANE_E_MEMORY;
    if (data->labels && !(part->labels = ane_alloc(samples, sizeof *part->labels)))
        return ANE_E_MEMORY;
    if (data->numbers && !(part->numbers = ane_alloc(samples, target_bytes))) return ANE_E_MEMORY;
    if (data->positions && !(part->positions = ane_alloc(samples, sizeof *part->positions)))
        return ANE_E_MEMORY;
    return ANE_OK;
}

static ane_status copy_ids(const ane_data *data, ane_data *part) {
    if (!data->id_offsets) return ANE_OK;
    part->id_column = ane_strdup(data->id_column);
    part->id_offsets = ane_alloc(part->info.samples, sizeof *part->id_offsets);
    ane_text_append(&part->ids, data->ids.data, data->ids.length);
    return part->id_column && part->id_offsets ? ane_text_status(&part->ids) : ANE_E_MEMORY;
}

// Makes `part` a data set like `data`, with room for `samples` samples that are still zeros.
static ane_status prepare_part(const ane_data *data, size_t samples, ane_data *part) {
    part->info.format = data->info.format;
    part->info.samples = samples;
    part->schema_given = true;
    part->from_program = data->from_program;
    part->element = data->element;
    part->row_length = data->row_length;
    part->photos = data->photos;
    part->stored_shape = data->stored_shape;
    part->on_progress = data->on_progress;
    part->progress_context = data->progress_context;
    part->read = data->read;
    part->context = data->context;
    part->origin = data->origin;
    ANE_TRY(ane_schema_parse(data->schema_json, &part->schema));
    ANE_TRY(ane_names_add_all(&part->files, &data->files));
    ANE_TRY(copy_ids(data, part));
    return allocate_like(data, part);
}

static void move_sample(const ane_data *from, size_t index, ane_data *to, size_t place) {
    size_t length = ane_data_target_length(from);
    if (to->x) memmove(ane_data_row(to, place), ane_data_row(from, index), ane_data_row_bytes(to));
    if (to->labels) to->labels[place] = from->labels[index];
    if (to->numbers)
        memmove(to->numbers + place * length, from->numbers + index * length,
                length * sizeof *to->numbers);
    if (to->positions) to->positions[place] = from->positions[index];
    if (to->id_offsets) to->id_offsets[place] = from->id_offsets[index];
}

// Moves each sample to `part` with the probability (samples still wanted) / (samples left), which
// fills it exactly. Of text, the end is moved.
static void deal(ane_data *data, uint64_t seed, ane_data *part) {
    uint64_t key = ane_random(seed, ANE_STREAM_SPLIT);
    size_t samples = data->info.samples, kept = 0, taken = 0;
    for (size_t i = 0; i < samples; i++) {
        size_t left = samples - i, wanted = part->info.samples - taken;
        bool take = data->schema.task == ANE_TASK_TEXT ? left == wanted
                                                       : ane_random(key, i) % left < wanted;
        if (take)
            move_sample(data, i, part, taken++);
        else
            move_sample(data, i, data, kept++);
    }
    data->info.samples = kept;
    ane_data_recount(data);
    ane_data_recount(part);
}

static ane_status record_positions(ane_data *data) {
    if (data->positions || data->schema.task == ANE_TASK_TEXT) return ANE_OK;
    data->positions = ane_alloc(data->info.samples, sizeof *data->positions);
    if (!data->positions) return ANE_E_MEMORY;
    for (size_t i = 0; i < data->info.samples; i++) data->positions[i] = i;
    return ANE_OK;
}

ane_status ane_data_split(ane_data *data, double share, uint64_t seed, ane_data **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(data);
    size_t samples = data->info.samples;
    if (!(share > 0 && share < 1))
        return ane_fail(ANE_E_ARGUMENT, "the share to hold out is %g, not between 0 and 1", share);
    if (samples < 2) return ane_fail(ANE_E_ARGUMENT, "a single sample cannot be split");
    if (data->info.pairs == 1) return ane_fail(ANE_E_ARGUMENT, "a single record cannot be split");
    size_t held = (size_t)round(share * (double)samples);
    held = ANE_MIN(ANE_MAX(held, 1), samples - 1);
    if (data->info.pairs) held = samples - ane_text_cut_near(data, samples - held);
    ANE_TRY(record_positions(data));
    ane_data *part = ane_data_create();
    if (!part) return ANE_E_MEMORY;
    // All that can fail comes first, so that a failure loses no samples.
    ANE_TRY(ane_data_finish_or_free(part, prepare_part(data, held, part), out));
    deal(data, seed, part);
    return ANE_OK;
}

ane_status ane_data_copy(const ane_data *data, ane_data **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(data);
    ane_data *copy = ane_data_create();
    if (!copy) return ANE_E_MEMORY;
    copy->info.has_test_split = data->info.has_test_split;
    ane_text_append(&copy->notes, data->notes.data, data->notes.length);
    ANE_TRY(ane_data_finish_or_free(copy, prepare_part(data, data->info.samples, copy), out));
    for (size_t i = 0; i < data->info.samples; i++) move_sample(data, i, copy, i);
    ane_data_recount(copy);
    return ANE_OK;
}
