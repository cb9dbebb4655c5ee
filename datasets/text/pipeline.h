// A whole byte-level tokenizer.json. Text goes through its added tokens, its normalizer, its
// pre-tokenizer and its BPE model in turn, and its post-processor's template surrounds the result.
#pragma once

#include "datasets/text/json_files.h"
#include "datasets/text/tokenizer.h"

typedef struct ane_bpe_pipeline ane_bpe_pipeline;

// The caller frees *out, even after a failure.
ane_status ane_bpe_pipeline_read(const cJSON *json, ane_bpe_pipeline **out);
void ane_bpe_pipeline_free(ane_bpe_pipeline *pipeline);

int32_t ane_bpe_pipeline_size(const ane_bpe_pipeline *pipeline);
// Returns a token as tokenizer.json writes it.
const char *ane_bpe_pipeline_name(const ane_bpe_pipeline *pipeline, int32_t id);
// Returns the id of a token as tokenizer.json writes it, or -1.
int32_t ane_bpe_pipeline_find(const ane_bpe_pipeline *pipeline, const char *token);
// Appends the tokens of some valid UTF-8.
ane_status ane_bpe_pipeline_encode(const ane_bpe_pipeline *pipeline, const char *text,
                                   size_t length, unsigned template_parts, ane_tokens *out);
// Appends the bytes of one token.
void ane_bpe_pipeline_decode(const ane_bpe_pipeline *pipeline, int32_t id, ane_text *out);
