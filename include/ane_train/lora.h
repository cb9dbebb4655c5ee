// This part of <ane_train.h> has low-rank adapters (LoRA). An adapted linear layer NAME computes
//     x Wᵀ + bias + (alpha / rank) x Aᵀ Bᵀ,
// where A is NAME.lora_A.weight [rank, inputs] and B is NAME.lora_B.weight [outputs, rank]. B
// starts as zero, and only A and B are trained. A model gets adapters from the config's `lora_rank`
// (docs/language-models.md).
#pragma once

// For a graph of your own: calls `build`, gives adapters to the linear layers that it makes, and
// freezes its other parameters. An `alpha` of 0 means twice the rank. `targets` lists layers, with
// commas between, by their names or the ends of their names: "q_proj" covers "layers.0.q_proj".
// NULL or "all-linear" covers every linear layer but a language model's "lm_head".
ANE_API ane_value *ane_lora(ane_graph *graph, int rank, float alpha, const char *targets,
                            ane_build_fn build, void *context, ane_value *x);

// Writes a model's adapters into `folder` in PEFT's format.
ANE_API ane_status ane_model_export_adapter(ane_model *model, const char *folder);
// Writes the model into `folder` in fp32, with any adapters added into its weights. A Llama or a
// GPT-2 that has a tokenizer is laid out as transformers does it. Any other model becomes one model
// file, model.safetensors.
ANE_API ane_status ane_model_export_merged(ane_model *model, const char *folder);
