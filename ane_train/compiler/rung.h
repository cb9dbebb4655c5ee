// A rung of the ladder: how programs are written and handed to the device.
#pragma once

#include "ane_train/base/error.h"

typedef enum {
    ANE_RUNG_OLD_DIALECT = 1 << 0,    // program(1.0) and ios16.
    ANE_RUNG_OTHER_ROUTE = 1 << 1,    // Not the route that the weight mode prefers.
    ANE_RUNG_PACKED = 1 << 2,         // One input to a program.
    ANE_RUNG_HOST_SOFTMAX = 1 << 3,   // Softmax runs on the host.
    ANE_RUNG_ONE_PRODUCT = 1 << 4,    // One product, and at most one blob tensor, to a program.
    ANE_RUNG_PRODUCTS_ONLY = 1 << 5,  // A program is one matmul or conv and nothing else.
    ANE_RUNG_UNBAKED = 1 << 6,        // Weights are inputs, whatever the mode.
    ANE_RUNG_ONE_SIZE = 1 << 7,       // Even a large program has surfaces all of one size.
} ane_rung_flag;

// A set of the flags. The empty set is the top of the ladder.
typedef unsigned ane_rung;

// The flags that choose how the device is spoken to, rather than what it is asked.
enum { ANE_RUNG_CHANNEL = ANE_RUNG_OLD_DIALECT | ANE_RUNG_OTHER_ROUTE };

typedef enum {
    ANE_FAULT_CALL,        // A surface, a binding or a load failed.
    ANE_FAULT_COMPILE,     // The program was refused, or cannot be written on this rung.
    ANE_FAULT_EVALUATION,  // It failed, or left its outputs as they were.
    ANE_FAULT_VALUES,      // It disagrees with the CPU.
} ane_fault;

typedef struct {
    char text[128];
} ane_rung_text;

// Such as "whole" or "dialect-1.0,packed".
ane_rung_text ane_rung_print(ane_rung rung);
ane_status ane_rung_parse(const char *text, ane_rung *out);
// Asks less of the device, in the way most likely to avoid `fault`. False at the bottom.
bool ane_rung_restrict(ane_rung *rung, ane_fault fault, ane_weights weights);

// The rung that last worked on a machine, kept in the cache folder. Neither call can fail: without
// the file, the ladder is walked again.
ane_rung ane_rung_recall(const char *machine, ane_weights weights);
void ane_rung_remember(const char *machine, ane_weights weights, ane_rung rung);
