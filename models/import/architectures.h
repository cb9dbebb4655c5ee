// The architectures that a pretrained folder may hold. Each row turns a config.json into a spec.
#pragma once

#include "ane_train/base/json.h"
#include "ane_train/base/text.h"
#include "models/layers/transformer.h"

typedef struct {
    // Messages use this. For a transformer, it is the name that specs start with.
    const char *name;
    // Returns whether config.json describes a model of this architecture.
    bool (*matches)(const cJSON *config);
    // Appends the spec. It fails, naming the setting, if config.json has one that we lack.
    ane_status (*read_spec)(const cJSON *config, ane_text *spec);
    // Gives the schema that says how the model's data is read. The caller frees *out.
    ane_status (*read_schema)(const char *folder, const cJSON *config, char **out);
    // Adds a transformer's settings to an empty config.json. It is NULL for other models.
    ane_status (*write_config)(const ane_transformer *model, cJSON *config);

    // This last layer is loaded only if the data has the classes of the model's schema. Otherwise
    // it is new. It is NULL if the model's outputs cannot change.
    const char *classifier;
    // Files may leave this out at the start of a tensor's name. It may be NULL.
    const char *optional_prefix;
    // The matrices whose names start with this are stored as [inputs, outputs]. It may be NULL.
    const char *transposed_prefix;
    // If the head is tied to the embedding, a file may have the matrix under either name, or both.
    const char *embedding, *head;
    // Tensors whose names end in one of these are not weights. The list ends in NULL.
    const char *buffers[4];
    // These keys of config.json are rates of dropout, which is left off. The list ends in NULL.
    const char *dropouts[4];
} ane_architecture;

extern const ane_architecture ane_architecture_gpt2, ane_architecture_llama,
    ane_architecture_resnet;

// Finds the architecture that config.json describes.
ane_status ane_architecture_find(const cJSON *config, const ane_architecture **out);
// Returns the architecture of this name, or NULL.
const ane_architecture *ane_architecture_named(const char *name);
// Returns whether files store the parameter transposed.
bool ane_architecture_transposes(const ane_architecture *architecture, const ane_tensor_info *info);
// Writes `from` [rows, columns] into `to` [columns, rows].
void ane_import_transpose(const float *from, size_t rows, size_t columns, float *to);
