#include "models/import/architectures.h"

#include <string.h>

#include "datasets/names.h"
#include "datasets/text/json_files.h"

static const ane_architecture *const architectures[] = {
    &ane_architecture_gpt2, &ane_architecture_llama, &ane_architecture_resnet};

ane_status ane_architecture_find(const cJSON *config, const ane_architecture **out) {
    ane_text known = {0};
    for (size_t i = 0; i < ANE_LENGTH(architectures); i++) {
        *out = architectures[i];
        if ((*out)->matches(config)) return ANE_OK;
    }
    for (size_t i = 0; i < ANE_LENGTH(architectures); i++)
        ane_text_printf(&known, "%s%s", i ? ", " : "", architectures[i]->name);
    // transformers names the architecture in "model_type", and timm in "architecture".
    const char *key = ane_json_member(config, "architecture") ? "architecture" : "model_type";
    ane_status status = ane_json_refuse(key, ane_json_member(config, key));
    if (!known.failed) ane_set_error("%s; the architectures are %s", ane_last_error(), known.data);
    ane_text_free(&known);
    return status;
}

const ane_architecture *ane_architecture_named(const char *name) {
    for (size_t i = 0; i < ANE_LENGTH(architectures); i++)
        if (strcmp(name, architectures[i]->name) == 0) return architectures[i];
    return NULL;
}

bool ane_architecture_transposes(const ane_architecture *architecture,
                                 const ane_tensor_info *info) {
    const char *prefix = architecture->transposed_prefix;
    return prefix && info->shape.rank == 2 && strncmp(info->name, prefix, strlen(prefix)) == 0;
}

void ane_import_transpose(const float *from, size_t rows, size_t columns, float *to) {
    enum { BAND = 16 };  // Taking this many rows together fills whole cache lines of the result.
    for (size_t band = 0; band < rows; band += BAND)
        for (size_t column = 0; column < columns; column++)
            for (size_t row = band; row < ANE_MIN(band + BAND, rows); row++)
                to[column * rows + row] = from[row * columns + column];
}
