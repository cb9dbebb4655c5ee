#include "models/export/metadata.h"

#include <cjson/cJSON.h>

ane_status ane_export_list_metadata(const ane_model *model, ane_export_metadata_fn *put,
                                    void *file) {
    const ane_model_info *info = &model->info;
    cJSON *names =
        cJSON_CreateStringArray(info->class_names, info->class_names ? info->outputs : 0);
    char *text = names ? cJSON_PrintUnformatted(names) : NULL;
    cJSON_Delete(names);
    if (info->class_names && !text) return ane_fail_memory();
    if (text) put(file, "class_names", text);
    cJSON_free(text);
    if (info->spec) put(file, "model", info->spec);
    put(file, "schema", info->schema);
    return ANE_OK;
}
