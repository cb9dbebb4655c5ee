// Runs a transformer on the CPU, a few tokens at a time. It keeps the keys and values of the tokens
// that it has read, so a new token costs one row of work. It uses the model's own weights in place.
#pragma once

#include "models/layers/transformer.h"
#include "models/model.h"

typedef struct ane_decoder ane_decoder;

// The decoder can hold `limit` tokens, at most the transformer's `positions`, which must be set.
ane_status ane_decoder_create(const ane_model *model, const ane_transformer *transformer, int limit,
                              ane_decoder **out);
void ane_decoder_free(ane_decoder *decoder);
// Reads tokens from `first` to before `count`, and gives the logits of the token after them, which
// are valid until the next call. The tokens before `first` must be those that were read last time.
ane_status ane_decoder_read(ane_decoder *decoder, const int32_t *tokens, int first, int count,
                            const float **logits);
