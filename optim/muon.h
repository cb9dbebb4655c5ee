// Muon's update of matrices, as torch.optim.Muon has it with adjust_lr_fn="match_rms_adamw". That
// makes its steps as large as AdamW's, so that one rate serves the other parameters too.
#pragma once

#include "ane_train/base/error.h"

// This starts as {0}. The orthogonalisation is a graph of its own, which a CPU session runs.
typedef struct {
    ane_graph *graph;
    ane_session *session;
    bool *is_matrix;     // This says for each parameter of the store whether Muon updates it.
    size_t graph_edits;  // The model's graph had been edited this often when that was decided.
    float *scratch;      // This has room for three of the largest matrix.
} ane_muon;

static inline bool ane_muon_updates(const ane_muon *muon, size_t parameter) {
    return muon->is_matrix && muon->is_matrix[parameter];
}

// Updates the optimizer's matrices from their stored gradients. A failure changes nothing.
ane_status ane_muon_update(ane_optimizer *optimizer);
void ane_muon_free(ane_muon *muon);
