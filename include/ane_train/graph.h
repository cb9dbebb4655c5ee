// Part of <ane_train.h>: describing a computation. Layouts and formulas are PyTorch's. This part
// has the graph and its sources. ops.h, losses.h and layers.h have the other builders.
//
// A builder returns a value that the graph owns, or NULL once any builder has failed. Builders
// accept NULL, so a chain of them needs one check at its end: ane_graph_status().
#pragma once

typedef struct ane_graph ane_graph;
typedef struct ane_value ane_value;

// As a first dimension: the graph's batch size. Such a tensor may be given fewer rows than that,
// and losses, sums, means and batch norm then leave the missing rows out.
#define ANE_BATCH (-1)

typedef struct {
    int rank;     // 0 for a scalar. Ops take ranks up to 4.
    int dims[7];  // Outermost first.
} ane_shape;

// The shape whose dimensions are the leading non-zero arguments.
ANE_API ane_shape ane_shape_of(int d0, int d1, int d2, int d3);
// ANE_SHAPE(ANE_BATCH, 784), with one to four dimensions.
#define ANE_SHAPE(...) ANE_SHAPE_PADDED_(__VA_ARGS__, 0, 0, 0, 0)
#define ANE_SHAPE_PADDED_(d0, d1, d2, d3, ...) ane_shape_of(d0, d1, d2, d3)
ANE_API size_t ane_shape_count(ane_shape shape);

ANE_API ane_status ane_graph_create(int batch, ane_graph **out);
// The first failure of a builder, whose message it puts back in ane_last_error().
ANE_API ane_status ane_graph_status(const ane_graph *graph);
ANE_API void ane_graph_free(ane_graph *graph);
// Sets the scalar that backward passes differentiate. It also takes effect in sessions that already
// exist, from their next pass.
ANE_API void ane_graph_set_loss(ane_graph *graph, ane_value *loss);
// Stops training the parameter of this name, or all those under it: "0" covers "0.weight".
// It also takes effect in sessions that already exist, from their next pass. A frozen batch norm
// uses its stored statistics in training too.
ANE_API void ane_graph_freeze(ane_graph *graph, const char *name);
// Undoes ane_graph_freeze() for these parameters, in sessions that already exist too.
ANE_API void ane_graph_thaw(ane_graph *graph, const char *name);
// The input, parameter or named value called `name`. Share a parameter by using it again.
ANE_API ane_value *ane_graph_find(ane_graph *graph, const char *name);
// With ANE_BATCH resolved to the batch size. Rank 0 for NULL.
ANE_API ane_shape ane_value_shape(const ane_value *value);

// Sources

typedef enum { ANE_INIT_CONSTANT, ANE_INIT_UNIFORM, ANE_INIT_NORMAL } ane_init;

ANE_API ane_value *ane_input(ane_graph *graph, const char *name, ane_shape shape);
// An input of whole numbers from 0 to `classes` - 1: labels or tokens.
ANE_API ane_value *ane_index_input(ane_graph *graph, const char *name, ane_shape shape,
                                   int classes);
// Like ane_index_input(), but it also takes ANE_IGNORED_LABEL, which cross-entropy leaves out. Use
// it for padding, or for a prompt that should not count in the loss.
ANE_API ane_value *ane_label_input(ane_graph *graph, const char *name, ane_shape shape,
                                   int classes);
#define ANE_IGNORED_LABEL (-1)
// `scale` is the constant, the bound of the uniform range, or the normal's deviation.
ANE_API ane_value *ane_parameter(ane_graph *graph, const char *name, ane_shape shape, ane_init init,
                                 float scale);
ANE_API ane_value *ane_scalar(ane_graph *graph, float value);
// A tensor that holds a copy of `values`, which are row-major and finite. It is not trained.
ANE_API ane_value *ane_constant_tensor(ane_graph *graph, ane_shape shape, const float *values);
// Random numbers: uniform from 0 to under 1, or normal with mean 0 and deviation 1. Like dropout's
// masks, they follow from the session's seed and change after each backward pass, so a resumed run
// repeats them. Unlike dropout, they are also drawn when not training.
ANE_API ane_value *ane_uniform_noise(ane_graph *graph, ane_shape shape);
ANE_API ane_value *ane_normal_noise(ane_graph *graph, ane_shape shape);
// Names `x`, so that a session can watch or write it. Returns `x`.
ANE_API ane_value *ane_name(ane_graph *graph, const char *name, ane_value *x);
// Names `x` and has every pass keep it for reading. Returns `x`.
ANE_API ane_value *ane_output(ane_graph *graph, const char *name, ane_value *x);
