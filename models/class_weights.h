// Class weights make each class count equally in training, however few samples it has.
#pragma once

#include "ane_train/base/error.h"

// Fails unless weights of this kind can be computed for the data.
ane_status ane_model_check_class_weights(ane_class_weights kind, const ane_data_info *data);
// Gives `output` [batch, width] again, but multiplies the gradient of each row by the weight of the
// row's label. It adds the input that holds the weights.
ane_value *ane_model_weigh_gradient(ane_graph *graph, ane_value *output, ane_value *labels);
// Sets that input from the data's counts.
ane_status ane_model_write_class_weights(ane_session *session, const ane_data_info *data);
