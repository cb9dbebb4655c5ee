#include "models/stored_graph.h"

#include "ane_train/graph/graph_json.h"

static const char KEY[] = "graph";

bool ane_stored_graph_is_in(const ane_tensor_file *file) {
    return ane_metadata_text(file, KEY) != NULL;
}

ane_status ane_stored_graph_use(ane_model *model, const char *json, ane_config *config) {
    if (config->build || !json) return ANE_OK;
    model->graph_json = ane_strdup(json);
    if (!model->graph_json) return ANE_E_MEMORY;
    return ane_graph_json_fix_batch(json, &config->batch);
}

ane_status ane_stored_graph_take(ane_model *model, const ane_tensor_file *file) {
    return ane_stored_graph_use(model, ane_metadata_text(file, KEY), &model->config);
}

ane_value *ane_stored_graph_build(const ane_model *model) {
    ane_value *output;
    ane_status status = ane_graph_from_json(model->graph, model->graph_json, &output);
    if (!status) return output;
    // The graph's own message, if it has one, lacks the number of the node.
    model->graph->status = ANE_OK;
    return ane_graph_fail(model->graph, status, "%s", ane_last_error());
}

// Adapters are added while the linear layers are built, which a stored graph cannot repeat.
ane_status ane_stored_graph_record(ane_model *model, const ane_value *output) {
    if (!model->config.build || model->config.lora_rank || !output) return ANE_OK;
    return ane_graph_to_json(model->graph, output, &model->graph_json);
}

void ane_stored_graph_write(const ane_model *model, ane_tensor_writer *file) {
    if (model->graph_json)
        ane_metadata_write_text(file, KEY, model->graph_json);
    else if (!model->spec)
        ane_session_notify(model->session,
                           "the model's graph %s, so the file opens only with its build function",
                           model->config.lora_rank ? "has adapters" : "is too large to store");
}
