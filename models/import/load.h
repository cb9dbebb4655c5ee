// Loads weights into a session from a file that any framework may have written.
#pragma once

#include "ane_train/session/session.h"

// Does what ane_session_load() does, from a file that is already open.
ane_status ane_import_load(ane_session *session, const ane_tensor_file *file);
