// Part of <ane_train.h>: the layers, which are builders (graph.h) with parameters. Each makes
// NAME.weight and NAME.bias, initialised as PyTorch does, or shares them if they exist.
#pragma once

ANE_API ane_value *ane_linear(ane_graph *graph, const char *name, ane_value *x, int outputs,
                              bool bias);
ANE_API ane_value *ane_conv(ane_graph *graph, const char *name, ane_value *x, int channels,
                            int kernel, int stride, int padding, bool bias);
// A grouped, transposed or one-dimensional convolution: see ane_convolve_with().
ANE_API ane_value *ane_conv_with(ane_graph *graph, const char *name, ane_value *x, int channels,
                                 int kernel, bool bias, const ane_conv_options *options);
// Over axis 1. Also keeps NAME.running_mean and NAME.running_var, which evaluation uses.
ANE_API ane_value *ane_batch_norm(ane_graph *graph, const char *name, ane_value *x);
ANE_API ane_value *ane_layer_norm(ane_graph *graph, const char *name, ane_value *x, bool bias);
ANE_API ane_value *ane_rms_norm(ane_graph *graph, const char *name, ane_value *x);
// The three norms above with other settings. Theirs are a momentum of 0.1 and an epsilon of 1e-5,
// but FLT_EPSILON for the RMS norm.
ANE_API ane_value *ane_batch_norm_with(ane_graph *graph, const char *name, ane_value *x,
                                       float epsilon, float momentum);
ANE_API ane_value *ane_layer_norm_with(ane_graph *graph, const char *name, ane_value *x, bool bias,
                                       float epsilon);
ANE_API ane_value *ane_rms_norm_with(ane_graph *graph, const char *name, ane_value *x,
                                     float epsilon);
// Normalizes each group of channels (axis 1) of each sample. PyTorch's epsilon is 1e-5.
ANE_API ane_value *ane_group_norm(ane_graph *graph, const char *name, ane_value *x, int groups,
                                  float epsilon);
ANE_API ane_value *ane_embedding(ane_graph *graph, const char *name, ane_value *indices, int width);
// Causal multi-head self-attention, with the linear layers NAME.qkv and NAME.proj.
ANE_API ane_value *ane_attention(ane_graph *graph, const char *name, ane_value *x, int heads,
                                 bool bias);
// Recurrent layers, from [batch, time, inputs] to [batch, time, width]. Layer K of the `layers` has
// the parameters NAME.weight_ih_lK, NAME.weight_hh_lK, NAME.bias_ih_lK and NAME.bias_hh_lK.
//
// `hidden` and `cell` are NULL, or arrays with a state [batch, width] for each layer. An entry
// gives the first state, or is NULL for zeros, and is replaced by the last state. To carry a state
// from batch to batch, start it as an input, make the last one an output, and copy the one to the
// other.
ANE_API ane_value *ane_gru(ane_graph *graph, const char *name, ane_value *x, int width, int layers,
                           ane_value **hidden);
ANE_API ane_value *ane_lstm(ane_graph *graph, const char *name, ane_value *x, int width, int layers,
                            ane_value **hidden, ane_value **cell);
// A whole model from its spec, such as "linear:256,relu,linear:10" (docs/models.md). The layers
// and their results are named "0", "1" and so on. `outputs` sizes the last layer of shorthands
// such as "mlp:256".
ANE_API ane_value *ane_layers(ane_graph *graph, const char *spec, ane_value *x, int outputs);
