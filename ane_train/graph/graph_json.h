// A graph as JSON, which lets a model that was built in C open without its program. The format is
// in docs/formats.md.
#pragma once

#include <stddef.h>

#include "ane_train/graph/graph.h"

enum { ANE_GRAPH_JSON_LIMIT = 4 << 20 };  // The text has at most this many bytes.

// Describes the graph, of which `result` is a node. The caller frees *out. It is NULL if the text
// would be over the limit.
ane_status ane_graph_to_json(const ane_graph *graph, const ane_value *result, char **out);
// Adds the stored nodes to `graph`, at its own batch size. Inputs that it already has stand for the
// first stored nodes, and must equal them.
ane_status ane_graph_from_json(ane_graph *graph, const char *json, ane_value **result);
// If the stored graph works at only one batch size, this sets *batch to that size.
ane_status ane_graph_json_fix_batch(const char *json, int *batch);

// The writer and the reader share the rest.

typedef enum { ANE_ATTRIBUTE_INT, ANE_ATTRIBUTE_FLOAT, ANE_ATTRIBUTE_BOOL } ane_attribute_type;

// This describes a field of ane_attributes that is stored as one number.
typedef struct {
    const char *key;
    size_t offset;
    ane_attribute_type type;
    uint64_t ops;  // Bit number `op` is set for each op that stores the field.
} ane_stored_attribute;

// The last row's key is NULL.
extern const ane_stored_attribute ane_stored_attributes[];
