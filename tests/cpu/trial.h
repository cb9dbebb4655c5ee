// Running one graph on the CPU backend in two ways, and comparing all that comes out.
#pragma once

#include "ane_train/cpu/plan.h"
#include "tests/support/support.h"

enum { MOST_FEEDS = 4 };

// A graph, its backward pass, and seeded inputs.
typedef struct {
    ane_graph *graph;
    ane_pass *pass;
    ane_rows feeds[MOST_FEEDS];
    void *data[MOST_FEEDS];
    const void **rows[MOST_FEEDS];
    ane_executor_inputs inputs;
} problem;

typedef struct {
    ane_element element;  // The type of the inputs that are not indices.
    float density;        // The share of those inputs that is not zero.
    int missing_rows;
    const char *watch;  // A tensor whose value and gradient are results too, or NULL.
    uint64_t seed;
} problem_options;

// The problem owns `graph` from now on.
problem problem_create(ane_graph *graph, problem_options options);
void problem_free(problem *p);

typedef struct {
    // These are the settings of the backend that a test varies.
    ane_isa isa;
    bool fuse, use_panels;
    int threads;  // Every step is divided among them, however small.
    double blas_from;
    bool skewed;  // The threads take very unequal portions.
} cpu_settings;

#define REFERENCE_SETTINGS ((cpu_settings){.isa = ANE_ISA_PORTABLE, .threads = 1})

typedef struct {
    const problem *problem;
    ane_store *store;
    ane_pool *pool;
    ane_executor *executor;
    void *plan;
    bool skewed;
} trial;

trial trial_create(const problem *p, cpu_settings how);
void trial_free(trial *t);
// Runs the plan, and returns whether the loss overflowed. An update is SGD with momentum.
bool trial_run(trial *t, ane_gradient_use use, float loss_scale);
// Returns one of a parameter's arrays in PyTorch's layout. The caller frees it.
float *trial_read(const trial *t, size_t parameter, ane_store_array array);
// Counts the plan's steps of this kind.
size_t trial_count_steps(const trial *t, ane_cpu_kernel_kind kind);

// Asserts that the results, the weights and their momentum agree, and the gradients if `gradients`.
void assert_trials_agree(const trial *actual, const trial *expected, bool gradients,
                         double tolerance, const char *what);
// Runs the problem with both settings, and asserts that they agree after replacing gradients, after
// adding to them, and after each of two updates.
void assert_settings_agree(const problem *p, cpu_settings actual, cpu_settings expected,
                           double tolerance, const char *what);

// Builds a classifier from a model spec. The first dimension of `sample` is ANE_BATCH.
ane_graph *classifier(const char *spec, int batch, ane_shape sample, int classes);
