// The folder from which Apple's compiler reads a program. Equal programs share one, even across
// processes, so it is filled, used and removed under a lock. The lock is on the folder itself,
// which leaves no lock file behind.
#pragma once

#include <limits.h>

#include "ane_train/devices/device.h"

typedef struct {
    char path[PATH_MAX];
    bool locked;
    int descriptor;
} ane_bridge_folder;

// `name` must be letters, digits and underscores, since the folder will be removed whole.
ane_status ane_bridge_folder_name(ane_bridge_folder *folder, const char *parent, const char *name);
// Creates the folder and locks it. Call it again if the framework may have removed the folder.
// Returns ANE_E_UNAVAILABLE if another process keeps the lock for more than half a second.
ane_status ane_bridge_folder_lock(ane_bridge_folder *folder);
// Locks, then writes model.mil, weights/ and the weight files. Leaves files that are right alone.
ane_status ane_bridge_folder_fill(ane_bridge_folder *folder, const ane_device_source *source);
// Does nothing to a folder that is not locked.
void ane_bridge_folder_unlock(ane_bridge_folder *folder, bool remove_folder);
