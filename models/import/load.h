// Loads weights into a session from a file that any framework may have written.
#pragma once

#include "ane_train/session/session.h"

// Does what ane_session_load() does, from a file that is already open.
ane_status ane_import_load(ane_session *session, const ane_tensor_file *file);
// Does the same for a model, which may have another number of outputs than the file. In that case
// it marks in `is_new`, unless that is NULL, the parameters that have a row for each output.
ane_status ane_import_load_model(ane_model *model, const ane_tensor_file *file, bool *is_new);
