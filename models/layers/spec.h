// Parses a model spec, which lists "NAME[:ARGUMENT...]" with commas between. An argument is a
// number or KEY=NUMBER. A whole model such as "gpt" stands alone, and its arguments may be
// separated by commas too.
#pragma once

#include "ane_train/base/error.h"

enum { ANE_SPEC_WORD = 24, ANE_SPEC_ARGUMENTS = 64 };

typedef struct {
    char key[ANE_SPEC_WORD];  // The key is empty for an argument given by position.
    double value;
    bool used;
} ane_spec_argument;

// This is one parsed layer. The graph records the first failure, as it does a builder's.
typedef struct {
    ane_graph *graph;
    char name[ANE_SPEC_WORD];
    ane_spec_argument arguments[ANE_SPEC_ARGUMENTS];
    int count;
} ane_spec_layer;

// Reads one layer from *text and moves past it. If there is none, it records the failure and
// returns false.
bool ane_spec_read_layer(ane_graph *graph, const char **text, ane_spec_layer *out);
// Moves past `mark`, if that comes next.
bool ane_spec_skip(const char **text, char mark);

// These take the argument called `key`, else the next one given by position, else `fallback`.
double ane_spec_number(ane_spec_layer *layer, const char *key, double fallback);
int ane_spec_integer(ane_spec_layer *layer, const char *key, int fallback, int least);
// These two never take an argument that is given by position.
double ane_spec_keyed_number(ane_spec_layer *layer, const char *key, double fallback);
bool ane_spec_flag(ane_spec_layer *layer, const char *key, bool fallback);
bool ane_spec_has_positional(const ane_spec_layer *layer);
// Records a failure if an argument was not taken.
void ane_spec_finish(const ane_spec_layer *layer);
