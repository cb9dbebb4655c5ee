// The CPU's row for each op of ANE_CLASS_BINARY. The planner and the kernel both expand this list,
// so a new binary op needs nothing else here.
#pragma once

// Each row is X(op, estimated cycles for each element, formula). The formula takes the vectors a
// and b, and may call the functions of kernels/vector.h and kernels/functions.h.
#define ANE_CPU_BINARY_OPS(X)                               \
    X(ANE_OP_ADD, 0.5, (a + b))                             \
    X(ANE_OP_SUB, 0.5, (a - b))                             \
    X(ANE_OP_MUL, 0.5, (a * b))                             \
    X(ANE_OP_DIV, 1, (a / b))                               \
    X(ANE_OP_MAXIMUM, 0.5, choose(a != a, a, larger(a, b))) \
    X(ANE_OP_EQUAL, 0.5, keep(a == b, splat(1)))
