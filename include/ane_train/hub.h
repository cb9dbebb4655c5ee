// This part of <ane_train.h> finds and downloads pretrained models. A model's name is the one that
// it has on huggingface.co, such as "distilbert/distilgpt2".
#pragma once

// Downloads a model's configuration, weights and tokenizer into the cache folder, unless they are
// there. A failure leaves no part of the model behind. $HF_ENDPOINT replaces
// https://huggingface.co, and $HF_TOKEN is sent to that host alone. `progress` may be NULL.
ANE_API ane_status ane_hub_fetch(const char *name, ane_download_fn progress, void *context);

// Finds the folder of a pretrained model, without using the network. `source` is a folder, or a
// name that is looked for in our cache and then in that of Hugging Face's own client. The caller
// releases *folder with free().
ANE_API ane_status ane_hub_find(const char *source, char **folder);
