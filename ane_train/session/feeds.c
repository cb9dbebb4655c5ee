// Checks a session's inputs, and pads a short batch.
#include <math.h>
#include <string.h>

#include "ane_train/base/random.h"
#include "ane_train/session/session.h"

ane_feed *ane_feed_of(const ane_session *session, const ane_graph_name *entry) {
    const ane_graph *graph = session->graph;
    if (entry->kind == ANE_TENSOR_INPUT) return &session->feeds[entry->value->attributes.index];
    return &session->feeds[graph->input_count + (entry - graph->names)];
}

ane_status ane_feeds_create(ane_session *session) {
    const ane_graph *graph = session->graph;
    size_t count = (size_t)graph->input_count + graph->name_count;
    session->feeds = ane_alloc(count, sizeof *session->feeds);
    session->padded[0] = ane_alloc(count, sizeof(ane_rows));
    session->padded[1] = ane_alloc(count, sizeof(ane_rows));
    if (!session->feeds || !session->padded[0] || !session->padded[1]) return ANE_E_MEMORY;
    session->feed_count = count;
    session->serial = session->last_serial = 1;
    for (size_t i = 0; i < graph->name_count; i++) {
        const ane_graph_name *entry = &graph->names[i];
        *ane_feed_of(session, entry) = (ane_feed){.name = entry->name, .value = entry->value};
    }
    return ANE_OK;
}

void ane_feeds_free(ane_session *session) {
    for (size_t i = 0; i < session->feed_count; i++) {
        free(session->feeds[i].pointers[0]);
        free(session->feeds[i].pointers[1]);
        free(session->feeds[i].copy);
    }
    free(session->feeds);
    free(session->padded[0]);
    free(session->padded[1]);
}

static bool is_batched(const ane_feed *feed) {
    return feed->value->batch_axis == 0;
}

static int full_rows(const ane_feed *feed) {
    return is_batched(feed) ? feed->value->graph->batch : 1;
}

static size_t row_length(const ane_feed *feed) {
    return ane_shape_count(feed->value->shape) / (size_t)full_rows(feed);
}

static ane_status ensure_pointers(ane_feed *feed) {
    for (int i = 0; i < 2; i++) {
        if (!feed->pointers[i])
            feed->pointers[i] = ane_alloc((size_t)full_rows(feed), sizeof(const void *));
        if (!feed->pointers[i]) return ANE_E_MEMORY;
    }
    return ANE_OK;
}

// If the input holds indices, checks that the row's `length` elements are all in range.
static inline ane_status check_indices(const ane_feed *feed, ane_element element, const void *row,
                                       size_t length, int row_number) {
    int classes = feed->value->classes;
    for (size_t i = 0; classes && i < length; i++) {
        double index = ane_feed_element(element, row, i);
        if (index == ANE_IGNORED_LABEL && feed->value->ignorable) continue;
        if (!(index >= 0 && index < classes) || (element == ANE_F32 && index != floor(index)))
            return ane_fail(ANE_E_ARGUMENT,
                            "%s: row %d holds %g, which is not an index from 0 to %d", feed->name,
                            row_number, index, classes - 1);
    }
    return ANE_OK;
}

static void note_change(ane_session *session) {
    session->serial = ++session->last_serial;
    session->info.input_changes++;
}

static ane_status check_rows(const ane_feed *feed, ane_rows rows) {
    if (!is_batched(feed))
        return ane_fail(ANE_E_ARGUMENT, "%s has no ANE_BATCH axis: write it instead", feed->name);
    if (rows.count < 0 || rows.count > full_rows(feed) || rows.row_length != row_length(feed))
        return ane_fail(ANE_E_ARGUMENT, "%s is %s, and cannot take %d rows of %zu", feed->name,
                        ane_shape_print(feed->value->shape).text, rows.count, rows.row_length);
    if ((unsigned)rows.element > ANE_U8)
        return ane_fail(ANE_E_ARGUMENT, "%s: %d is not an ane_element", feed->name,
                        (int)rows.element);
    for (int row = 0; row < rows.count; row++) {
        if (!rows.rows || !rows.rows[row])
            return ane_fail(ANE_E_ARGUMENT, "%s: row %d is NULL", feed->name, row);
        ANE_TRY(check_indices(feed, rows.element, rows.rows[row], rows.row_length, row));
    }
    return ANE_OK;
}

static ane_status set_rows(ane_session *session, const char *name, ane_rows rows, bool next) {
    const ane_graph_name *entry;
    ANE_TRY(ane_session_find(session, name, &entry));
    if (entry->kind != ANE_TENSOR_INPUT)
        return ane_fail(ANE_E_ARGUMENT, "%s is not an input", name);
    ane_feed *feed = ane_feed_of(session, entry);
    if (rows.count) {
        ANE_TRY(check_rows(feed, rows));
        ANE_TRY(ensure_pointers(feed));
        const void **pointers = feed->pointers[next];
        for (int row = 0; row < full_rows(feed); row++)
            pointers[row] = rows.rows[row < rows.count ? row : 0];
        rows.rows = pointers;
    }
    feed->next = next ? rows : (ane_rows){0};
    if (!next) {
        feed->now = rows;
        note_change(session);
    }
    return ANE_OK;
}

ane_status ane_session_feed(ane_session *session, const char *name, ane_rows rows) {
    return set_rows(session, name, rows, false);
}

ane_status ane_session_feed_next(ane_session *session, const char *name, ane_rows rows) {
    return set_rows(session, name, rows, true);
}

ane_status ane_feed_write(ane_session *session, ane_feed *feed, ane_element element,
                          const void *values, size_t count) {
    size_t length = row_length(feed);
    int rows = (int)(count / length);
    for (int row = 0; row < rows; row++)
        ANE_TRY(check_indices(feed, element, (const float *)values + (size_t)row * length, length,
                              row));
    ANE_TRY(ensure_pointers(feed));
    if (!feed->copy)
        feed->copy = ane_alloc_aligned(ane_shape_count(feed->value->shape), sizeof(float));
    if (!feed->copy) return ANE_E_MEMORY;
    if (element == ANE_F32)
        memcpy(feed->copy, values, count * sizeof(float));
    else
        for (size_t i = 0; i < count; i++)
            feed->copy[i] = (float)ane_feed_element(element, values, i);
    for (int row = 0; row < full_rows(feed); row++)
        feed->pointers[0][row] = feed->copy + (row < rows ? (size_t)row * length : 0);
    feed->now = (ane_rows){ANE_F32, rows, feed->pointers[0], length};
    feed->next = (ane_rows){0};
    note_change(session);
    return ANE_OK;
}

void ane_feed_read(const ane_feed *feed, float *values, size_t count) {
    const ane_rows *rows = &feed->now;
    float divisor = rows->element == ANE_U8 && !feed->value->classes ? 255 : 1;
    for (size_t i = 0; i < count; i++) {
        const void *row = rows->rows[i / rows->row_length];
        values[i] = (float)ane_feed_element(rows->element, row, i % rows->row_length) / divisor;
    }
}

static ane_status gather(ane_session *session, const ane_session_plan *planned, bool next,
                         ane_executor_inputs *out) {
    const ane_graph *graph = session->graph;
    const char *counted = NULL;
    int rows = graph->batch;
    for (size_t i = 0; i < session->feed_count; i++) {
        if (!planned->needs_feed[i]) continue;
        const ane_feed *feed = &session->feeds[i];
        ane_rows given = next && feed->next.count ? feed->next : feed->now;
        if (!given.count) return ane_fail(ANE_E_ARGUMENT, "the input %s is not set", feed->name);
        if (is_batched(feed)) {
            if (counted && given.count != rows)
                return ane_fail(ANE_E_ARGUMENT, "%s has %d rows, but %s has %d", counted, rows,
                                feed->name, given.count);
            counted = feed->name;
            rows = given.count;
        }
        given.count = full_rows(feed);
        session->padded[next][i] = given;
    }
    if (rows < graph->batch && graph->mixes_rows)
        return ane_fail(ANE_E_ARGUMENT, "%s mixes the rows of a batch, so it needs all %d, not %d",
                        graph->mixes_rows, graph->batch, rows);
    uint64_t pass_number = (uint64_t)session->backward_passes + (next && planned->pass->backward);
    uint64_t key = ane_random(ane_random(session->config.seed, ANE_STREAM_DROPOUT), pass_number);
    *out = (ane_executor_inputs){session->padded[next], rows, key,
                                 next ? session->next_serial : session->serial};
    return ANE_OK;
}

ane_status ane_feeds_gather(ane_session *session, const ane_session_plan *planned,
                            ane_executor_inputs *out) {
    return gather(session, planned, false, out);
}

bool ane_feeds_gather_next(ane_session *session, const ane_session_plan *planned,
                           ane_executor_inputs *out) {
    bool any = false;
    for (size_t i = 0; i < session->feed_count; i++) any = any || session->feeds[i].next.count;
    session->next_serial = ++session->last_serial;
    return any && gather(session, planned, true, out) == ANE_OK;
}

void ane_feeds_advance(ane_session *session) {
    for (size_t i = 0; i < session->feed_count; i++) {
        ane_feed *feed = &session->feeds[i];
        if (!feed->next.count) continue;
        const void **spare = feed->pointers[0];
        feed->pointers[0] = feed->pointers[1];
        feed->pointers[1] = spare;
        feed->now = feed->next;
        feed->next = (ane_rows){0};
    }
    session->serial = session->next_serial;
}
