// Reads the folder of a pretrained model: its config.json and its weights, in one file or in
// shards.
#pragma once

#include "models/import/architectures.h"
#include "models/model.h"

typedef struct {
    char *folder;
    cJSON *config;
    const ane_architecture *architecture;
    char *spec;
    ane_tensor_file *files;  // Only their headers are in memory.
    size_t file_count;
} ane_pretrained;

// `source` is a folder or a model's name. A failure leaves nothing to close.
ane_status ane_pretrained_open(const char *source, ane_pretrained *out);
void ane_pretrained_close(ane_pretrained *pretrained);

// Fails unless the files have a tensor of the right shape for each parameter, and no weights
// besides. It reads no values, so that a damaged folder is refused quickly. The parameters that
// will be loaded then start as 0, which is faster than drawing them.
ane_status ane_pretrained_prepare(const ane_pretrained *pretrained, ane_model *model);
// Loads the parameters one at a time, with ane_adapters_write_base(). It leaves out adapters, and
// the classifier if the model has other classes. A failure may leave some of them loaded.
ane_status ane_pretrained_load(const ane_pretrained *pretrained, ane_model *model,
                               uint64_t *checksum);
// Sends events about what fine-tuning does otherwise than config.json says.
void ane_pretrained_report(const ane_pretrained *pretrained, const ane_model *model);
