// While a ResNet's backbone is frozen, a picture always gives the same pooled features. They are
// then computed once for each data set, and later passes start from them.
#pragma once

#include "models/model.h"

// Gives the graph's name for the pooled features, or NULL if the model has no such backbone. The
// model need not have a session.
ane_graph_name *ane_features_name(const ane_model *model);
// Has the model keep features from now on, if it has such a backbone.
ane_status ane_features_enable(ane_model *model);
void ane_features_free(struct ane_features *features);

// Gives the features [samples, width] of the data, or NULL if passes must run the whole model. With
// `compute`, features that are not kept yet are computed. They are valid until the next call.
ane_status ane_features_find(ane_model *model, const ane_data *data, bool compute,
                             const float **out);
// Feeds a batch's targets, and its samples' rows of `features` in place of the backbone's result.
ane_status ane_features_feed(ane_model *model, const float *features, const ane_batch *batch);
// Has later passes run the backbone again.
void ane_features_unfeed(ane_model *model);
