// A rung is a set of independent restrictions on how programs are written and submitted.
#pragma once

#include "ane_train/base/error.h"

typedef enum {
    ANE_RUNG_OLD_DIALECT = 1 << 0,     // Programs are program(1.0), for ios16.
    ANE_RUNG_OTHER_ROUTE = 1 << 1,     // The runtime avoids the weight mode's usual route.
    ANE_RUNG_PACKED = 1 << 2,          // A program has one input.
    ANE_RUNG_HOST_SOFTMAX = 1 << 3,    // Softmax runs on the host.
    ANE_RUNG_ONE_PRODUCT = 1 << 4,     // A program has at most one matmul and one baked tensor.
    ANE_RUNG_PRODUCTS_ONLY = 1 << 5,   // A program is one matmul or conv and nothing else.
    ANE_RUNG_UNBAKED = 1 << 6,         // Weights are inputs, whatever the mode.
    ANE_RUNG_ONE_SIZE = 1 << 7,        // Even a large program has surfaces all of one size.
    ANE_RUNG_BASIC_OPS = 1 << 8,       // Programs use only MIL that ran on every chip.
    ANE_RUNG_PATCHES = 1 << 9,         // Convolutions are matmuls; the host runs pools.
    ANE_RUNG_HOST_COPIES = 1 << 10,    // Programs share no surface: the host copies between them.
    ANE_RUNG_CHANNEL_PORTS = 1 << 11,  // A port's rows are its channels, as in [1, R, 1, W].
} ane_rung_flag;

// A rung is a set of those flags. The empty set restricts nothing, and is named "whole".
typedef unsigned ane_rung;

// These flags choose how a program is submitted, and not what it computes.
enum { ANE_RUNG_DIALECT_AND_ROUTE = ANE_RUNG_OLD_DIALECT | ANE_RUNG_OTHER_ROUTE };

typedef struct {
    char text[192];
} ane_rung_text;

// Returns a name such as "whole" or "dialect-1.0,packed".
ane_rung_text ane_rung_print(ane_rung rung);
ane_status ane_rung_parse(const char *text, ane_rung *out);
