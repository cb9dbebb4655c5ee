#include "models/features.h"

#include <string.h>

#include "ane_train/base/hash.h"
#include "datasets/dataset.h"

static const char FEATURES[] = "global_pool";
enum { KEPT_SETS = 3 };  // These are the training, validation and test data.

typedef struct {
    uint64_t fingerprint;  // This is the data set's.
    float *values;         // They are [samples, width], or NULL if this entry is empty.
} feature_set;

struct ane_features {
    int last_node;  // The backbone is the graph's nodes up to this one.
    size_t width;
    // The sets were computed from weights with this hash. It was taken when the sum of their
    // versions was `version`.
    ane_hash weights;
    uint64_t version;
    feature_set sets[KEPT_SETS];  // The one that was used last comes first.
    float *batch;                 // This is [batch, width].
};

// Returns the stored parameter that has this name in the graph, or NULL unless the name is a
// parameter of the backbone.
static const ane_store_entry *backbone_parameter(const ane_model *model, int last_node,
                                                 const ane_graph_name *name) {
    if (name->kind != ANE_TENSOR_PARAMETER || name->value->id > last_node) return NULL;
    return &model->session->store->parameters[name->value->attributes.index];
}

static bool backbone_is_frozen(const ane_model *model, int last_node) {
    const ane_graph *graph = model->graph;
    for (const ane_graph_name *name = graph->names; name < graph->names + graph->name_count; name++)
        if (name->kind == ANE_TENSOR_PARAMETER && name->value->id <= last_node && !name->frozen)
            return false;
    return true;
}

ane_graph_name *ane_features_name(const ane_model *model) {
    // In a model that was built in code, the name promises nothing about what comes before it.
    ane_graph_name *pooled = model->spec ? ane_graph_named(model->graph, FEATURES) : NULL;
    return pooled && backbone_is_frozen(model, pooled->value->id) ? pooled : NULL;
}

ane_status ane_features_enable(ane_model *model) {
    ane_graph_name *pooled = ane_features_name(model);
    if (!pooled) return ANE_OK;
    size_t count = ane_shape_count(pooled->value->shape);
    struct ane_features *features = ane_alloc(1, sizeof *features);
    float *batch = ane_alloc(count, sizeof *batch);
    if (!features || !batch) {
        free(features);
        free(batch);
        return ANE_E_MEMORY;
    }
    *features = (struct ane_features){pooled->value->id, count / (size_t)model->graph->batch,
                                      .batch = batch};
    model->features = features;
    pooled->output = true;
    ane_session_drop_plans(model->session);
    return ANE_OK;
}

static void forget_sets(struct ane_features *features) {
    for (int i = 0; i < KEPT_SETS; i++) {
        free(features->sets[i].values);
        features->sets[i].values = NULL;
    }
}

void ane_features_free(struct ane_features *features) {
    if (!features) return;
    forget_sets(features);
    free(features->batch);
    free(features);
}

// Forgets the features if the backbone's weights have changed. Going back to the best epoch or to a
// checkpoint writes the same weights again, so a new version is only a reason to compare hashes.
static void follow_weights(const ane_model *model, struct ane_features *features) {
    const ane_graph_name *names = model->graph->names, *end = names + model->graph->name_count;
    uint64_t version = 0;
    for (const ane_graph_name *name = names; name < end; name++) {
        const ane_store_entry *parameter = backbone_parameter(model, features->last_node, name);
        if (parameter) version += parameter->version;
    }
    if (version == features->version) return;
    ane_hash hash = {0};
    for (const ane_graph_name *name = names; name < end; name++) {
        const ane_store_entry *parameter = backbone_parameter(model, features->last_node, name);
        if (parameter)
            hash = ane_hash_bytes(hash, parameter->arrays[ANE_STORE_VALUE],
                                  parameter->layout.size * sizeof(float));
    }
    if (hash.low != features->weights.low || hash.high != features->weights.high)
        forget_sets(features);
    features->weights = hash;
    features->version = version;
}

static ane_status store_batch(ane_model *model, const ane_batch *batch, float loss, void *values) {
    (void)loss;
    size_t width = model->features->width;
    return ane_session_read(model->session, FEATURES, (float *)values + batch->samples[0] * width,
                            (size_t)batch->x.count * width);
}

static ane_status compute_set(ane_model *model, const ane_data *data, feature_set *out) {
    float *values = ane_alloc(data->info.samples, model->features->width * sizeof *values);
    ane_status status =
        values ? ane_model_visit_batches(model, data, false, store_batch, values) : ANE_E_MEMORY;
    if (status) {
        free(values);
        return status;
    }
    free(out->values);
    *out = (feature_set){data->info.fingerprint, values};
    return ANE_OK;
}

ane_status ane_features_find(ane_model *model, const ane_data *data, bool compute,
                             const float **out) {
    struct ane_features *features = model->features;
    *out = NULL;
    // A callback may give another sample each time.
    if (!features || data->read || !backbone_is_frozen(model, features->last_node)) return ANE_OK;
    follow_weights(model, features);
    feature_set *sets = features->sets;
    size_t at = 0;
    while (at < KEPT_SETS && !(sets[at].values && sets[at].fingerprint == data->info.fingerprint))
        at++;
    if (at == KEPT_SETS && !compute) return ANE_OK;
    if (at == KEPT_SETS) ANE_TRY(compute_set(model, data, &sets[--at]));
    feature_set found = sets[at];
    memmove(sets + 1, sets, at * sizeof *sets);
    sets[0] = found;
    *out = found.values;
    return ANE_OK;
}

ane_status ane_features_feed(ane_model *model, const float *features, const ane_batch *batch) {
    size_t width = model->features->width, rows = (size_t)batch->x.count;
    float *gathered = model->features->batch;
    for (size_t row = 0; row < rows; row++)
        memcpy(gathered + row * width, features + batch->samples[row] * width,
               width * sizeof *gathered);
    ANE_TRY(ane_session_feed(model->session, "y", batch->y));
    return ane_session_write(model->session, FEATURES, gathered, rows * width);
}

void ane_features_unfeed(ane_model *model) {
    if (model->features) (void)ane_session_write(model->session, FEATURES, NULL, 0);
}
