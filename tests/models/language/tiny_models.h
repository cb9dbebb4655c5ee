// The tiny pretrained models that compare.py made with transformers.
#pragma once

#include "tests/support/sessions.h"

#define TINY_MODELS SOURCE_DIR "/tests/models/language/tiny"

// Makes a new temporary folder with the model "gpt2", "llama" or "sharded" and its tokenizer.
const char *copy_tiny_model(const char *name);
// Gives the path of a file in a folder. It is valid until the next call.
const char *path_in(const char *folder, const char *name);
// Reads a short text with the schema of a pretrained model.
ane_data *text_for(const char *source);
// Gives a config that trains adapters of rank 2 on the source, quickly, on the CPU.
ane_config lora_config(const char *source);
// Gives the likeliest text after the prompt, past any end token. The model owns it.
const char *greedy_text(ane_model *model, const char *prompt, int length);
