// A queue runs a device's blocking evaluate() on threads, so that a caller can submit an evaluation
// and wait for it later.
#pragma once

#include "ane_train/devices/device.h"

enum { ANE_DEVICE_QUEUE_DEPTH = 127 };  // The Neural Engine itself queues this many.

typedef struct ane_device_queue ane_device_queue;

ane_status ane_device_queue_create(ane_device *device, ane_device_queue **out);
// Waits for the evaluations in flight, and then frees the queue.
void ane_device_queue_free(ane_device_queue *queue);
// Returns at once. A binding is in flight at most once, and those in flight run in any order, so
// none may depend on another. This allocates nothing, except that it starts a thread when more are
// in flight than ever before.
ane_status ane_device_queue_submit(ane_device_queue *queue, ane_device_binding *binding);
// Waits for the binding's evaluation and returns its status. ane_last_error() then has its message.
ane_status ane_device_queue_wait(ane_device_queue *queue, ane_device_binding *binding);
