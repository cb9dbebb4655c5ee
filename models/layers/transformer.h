// Decoder-only transformers. One builder makes all of them, and a family says how they differ.
#pragma once

#include "models/layers/spec.h"

// The names of a family's layers. Those of a block follow BLOCKS.INDEX and a dot.
typedef struct {
    const char *tokens, *blocks, *norm, *head;
    const char *positions;  // This table is learned. Without it, positions are rotary.
    const char *attention_norm, *mlp_norm;
    const char *qkv;  // One layer gives the queries, keys and values. Without it, three do.
    const char *query, *key, *value, *attention_out;
    // With a gate the MLP is down(silu(gate(x)) up(x)), and else down(gelu(up(x))).
    const char *gate;
    const char *up, *down;
} ane_transformer_names;

typedef struct ane_transformer ane_transformer;

typedef struct {
    const char *name;  // A spec starts with this.
    ane_transformer_names layers;
    bool rms_norm;             // Norms are RMS norms, and else layer norms.
    const char *lora_targets;  // These layers get adapters unless others are asked for.
    // Reads the arguments that only this family has.
    void (*read_arguments)(ane_spec_layer *spec, ane_transformer *model);
} ane_transformer_family;

// Llama 3 divides the low frequencies of its rotation by `factor`. A factor of 1 changes nothing.
typedef struct {
    double factor, low, high;
    int original_positions;
} ane_rope_scaling;

struct ane_transformer {
    const ane_transformer_family *family;
    int layers, heads, kv_heads, head_size, width, hidden;
    int context;     // The spec asks for windows of this many tokens, or this is 0.
    int positions;   // The model can see this many tokens at once. With 0 it sees one window.
    int vocabulary;  // The model has this many tokens. With 0 it has those of the data.
    double epsilon, dropout, rope_theta;
    ane_rope_scaling rope_scaling;
    bool attention_bias, mlp_bias, norm_bias, head_bias, tied;
};

// transformer_spec.c
// Returns whether a family has this name.
bool ane_transformer_is_named(const char *name);
// Reads the arguments of a spec whose name is a family's. Its graph records a failure.
void ane_transformer_read(ane_spec_layer *spec, ane_transformer *out);
// Reads a whole spec. For NULL or another kind of model, it succeeds and out->family is NULL.
ane_status ane_transformer_parse(const char *spec, ane_transformer *out);

// transformer.c
// Builds the transformer that the spec names. It turns tokens [batch, time] into logits
// [batch, time, vocabulary].
ane_value *ane_layers_transformer(ane_spec_layer *spec, ane_value *tokens);

// These inputs let a graph continue a text whose earlier keys and values were kept. `time` counts
// the new tokens, `kept` counts the rows of the cache, and there is one row in the batch.
typedef struct {
    ane_value *positions;  // If positions are learned, these indices [time] are the new tokens'.
    // Otherwise these [1, time, 1, head_size] come from ane_transformer_rotation().
    ane_value *cosines, *sines;
    // This [time, kept + time] is 1 where a new token sees a key. It is NULL if nothing was kept.
    ane_value *mask;
    // These have an entry for each layer. On entry it is NULL or the kept rows, as
    // [1, kept, kv_heads * head_size]. The builder replaces it by the rows of the new tokens.
    ane_value **keys, **values;
} ane_transformer_cache;

// Builds the same model, with the same parameters in the same order, for use with a cache. It gives
// the logits after the last of the tokens [1, time]. The model's `positions` must be set.
ane_value *ane_transformer_continue(ane_graph *graph, const ane_transformer *model,
                                    ane_value *tokens, const ane_transformer_cache *cache);
// Fills the cosines and signed sines [count, head_size] with which ane_rotate_heads() rotates the
// positions from `first` on.
void ane_transformer_rotation(const ane_transformer *model, int first, int count, float *cosines,
                              float *sines);
