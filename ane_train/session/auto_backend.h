// Decides whether ANE_BACKEND_AUTO keeps a session's training on the Neural Engine.
#pragma once

#include "ane_train/session/session.h"

// Estimates a training step for this objective. If the host's share alone would outlast a CPU step,
// it moves the session to the CPU. Otherwise it sets the session's `expectation`. It does nothing
// with any other backend than ANE_BACKEND_AUTO.
ane_status ane_session_choose_backend(ane_session *session, const ane_objective *objective);
// Gives the cost model's number for the backend's chip. That is the reference chip if the backend
// is unavailable, or is none of the model's chips.
size_t ane_session_chip(ane_backend backend, const char *quirks);
