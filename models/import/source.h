// A source is what a model's weights come from: a file, or the folder or name of a pretrained
// model. A file of adapters names a second source, its base, which holds the other weights.
#pragma once

#include "models/import/pretrained.h"
#include "models/model.h"

typedef struct ane_import_source ane_import_source;

struct ane_import_source {
    char *reference;            // This finds the source again from any working folder.
    ane_pretrained pretrained;  // Its folder is NULL if the source is a file.
    ane_tensor_file file;
    ane_import_source *base;  // This is NULL unless the file names a base.
};

// With `own`, a file must be one of our models or checkpoints. A failure leaves nothing to close.
ane_status ane_import_source_open(const char *name, bool own, ane_import_source *out);
void ane_import_source_close(ane_import_source *source);

// Gives the spec, which the source owns, or NULL if it has none.
const char *ane_import_source_spec(const ane_import_source *source);
// Gives the schema, which the caller frees, or NULL if the source has none.
ane_status ane_import_source_schema(const ane_import_source *source, char **out);
// Sets the spec and the adapters' settings to the source's, and the window if the config has none.
// The source owns the strings.
ane_status ane_import_source_settings(const ane_import_source *source, ane_config *config);

// Readies the graph of a model that has no session yet. It reads no weights.
ane_status ane_import_source_prepare(const ane_import_source *source, ane_model *model);
// Loads the weights. With `exact`, a file must have as many outputs as the model.
ane_status ane_import_source_load(const ane_import_source *source, bool exact, ane_model *model);
