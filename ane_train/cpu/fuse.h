// What the rules of fusion share. fuse.c explains how they work.
#pragma once

#include "ane_train/cpu/plan.h"

typedef void ane_cpu_fusion_rule(ane_cpu_plan *plan, ane_cpu_step *step);

ane_cpu_fusion_rule ane_cpu_fuse_attention;

// Returns the step whose result is `tensor` if it is of this kind, and otherwise NULL.
static inline ane_cpu_step *producer(const ane_cpu_plan *plan, size_t tensor,
                                     ane_cpu_kernel_kind kind) {
    if (!tensor || plan->tensors[tensor].parameter || plan->tensors[tensor].constant) return NULL;
    ane_cpu_step *step = &plan->steps[plan->tensors[tensor].producer];
    return step->kind == kind && step->result == tensor ? step : NULL;
}

// Does the same, but only if the tensor has a single reader.
static inline ane_cpu_step *sole_producer(const ane_cpu_plan *plan, size_t tensor,
                                          ane_cpu_kernel_kind kind) {
    return plan->tensors[tensor].readers == 1 ? producer(plan, tensor, kind) : NULL;
}

// Makes `step` a copy of `earlier` that writes to where `step` did.
static inline void take_over(ane_cpu_step *step, const ane_cpu_step *earlier) {
    ane_cpu_step fused = *earlier;
    fused.result = step->result;
    fused.result_argmax = step->result_argmax;
    fused.parameter = step->parameter;
    *step = fused;
}
