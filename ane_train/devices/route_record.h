// What is known about each route on this machine. Apple's framework may crash or hang instead of
// failing, so the command tries a route in a child process and stores the result. The library reads
// those records, and so every program avoids a route that was found fatal.
#pragma once

#include "ane_train/devices/device.h"

// Returns "client" or "memory".
const char *ane_device_route_name(ane_route route);

// Names the folder of the records of `machine`, without creating it. The caller frees *out.
ane_status ane_device_records_folder(const char *machine, char **out);

// `info` points into the two arrays. Its status is NULL if there is no readable record.
typedef struct {
    ane_route_record info;
    char status[16], summary[400];
} ane_device_record;

// A missing or damaged file counts as no record, so the only failure is a lack of memory.
ane_status ane_device_record_read(const char *machine, ane_route route, ane_device_record *out);
ane_status ane_device_record_write(const char *machine, ane_route route, const char *status,
                                   const char *summary);

// Call this before the config's device is opened. It sets *route to the config's route, unless that
// is ANE_ROUTE_AUTO and one route is known to be fatal. Then *route is the other route, `why` says
// so, and the same text is sent as a fallback event. Otherwise `why` is empty. The status is
// ANE_E_UNAVAILABLE if every route that the config allows is fatal, or if there is no device.
ane_status ane_device_choose_route(const ane_config *config, ane_route *route,
                                   char why[ANE_ERROR_CAPACITY]);
