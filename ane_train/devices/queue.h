// Evaluations in flight: submit and wait over a device's blocking evaluate.
#pragma once

#include "ane_train/devices/device.h"

enum { ANE_QUEUE_DEPTH = 127 };  // As many as the device itself queues.

typedef struct ane_queue ane_queue;

ane_status ane_queue_create(ane_device *device, ane_queue **out);
// Waits for what is in flight.
void ane_queue_free(ane_queue *queue);
// Returns at once. A binding is in flight at most once, and those in flight run in any order, so
// none may depend on another. Allocates nothing, except a thread when more are in flight than ever.
ane_status ane_queue_submit(ane_queue *queue, ane_binding *binding);
// Gives that evaluation's status, and its message to this thread.
ane_status ane_queue_wait(ane_queue *queue, ane_binding *binding);
