// Part of <ane_train.h>: checking and running MIL of your own.
#pragma once

// A text and the weight files that it names. It need not be valid: ane_mil_check() says.
typedef struct ane_mil ane_mil;

ANE_API ane_status ane_mil_create(const char *text, ane_mil **out);
// Reads a file, or a folder's model.mil, and those of its weight files that lie beside it.
ANE_API ane_status ane_mil_open(const char *path, ane_mil **out);
ANE_API void ane_mil_free(ane_mil *mil);
// Copies a whole weight file. `path` is as the text spells it, less "@model_path/".
ANE_API ane_status ane_mil_set_file(ane_mil *mil, const char *path, const void *data, size_t size);
// Sets an fp16 BLOBFILE constant. If its file is absent, lays one out first, full of zeros.
ANE_API ane_status ane_mil_set_constant(ane_mil *mil, const char *name, const float *values,
                                        size_t count);
// Gives the text in the dialect "1.0" or "1.3", without its comments. Ops are not translated.
ANE_API ane_status ane_mil_convert(ane_mil *mil, const char *dialect, const char **out);

// Checking

typedef enum {
    ANE_MIL_NOTE,     // It works if the caller takes care.
    ANE_MIL_WARNING,  // Reported to fail on some chips, or to give wrong values.
    ANE_MIL_ERROR,    // Not valid, or outside what the ANE is known to compile.
} ane_mil_severity;

typedef struct {
    int line, column;  // From 1.
    ane_mil_severity severity;
    const char *rule;  // A name from docs/mil.md, such as "port-type".
    const char *message;
    const char *remedy;
} ane_mil_finding_info;

// An estimated time, from a model of dispatch, arithmetic and bandwidth that uses others' figures.
typedef struct {
    const char *chip;  // Such as "M4".
    double seconds;    // For one evaluation. An estimate, never a measurement.
} ane_mil_estimate_info;

typedef struct {
    bool parsed;
    size_t errors, warnings, notes;  // All are counted, but at most 10,000 are listed.
    double operations;               // In one evaluation. A multiply-add is two.
    double bytes;                    // Ports and weights once, other tensors written and read.
    bool counted_all;                // False if unknown ops or shapes were left out of those two.
} ane_mil_report;

// Succeeds whatever it finds, even if the text does not parse.
ANE_API ane_status ane_mil_check(ane_mil *mil, const ane_mil_report **out);
// These list the latest check's findings, by line, and its estimates. NULL past the last one.
ANE_API const ane_mil_finding_info *ane_mil_finding(const ane_mil *mil, size_t index);
ANE_API const ane_mil_estimate_info *ane_mil_estimate(const ane_mil *mil, size_t index);

// Running

typedef struct ane_mil_program ane_mil_program;

// Compiles and loads. Reads the config's backend, route, quirks and on_event. The CPU backend runs
// no MIL, so ANE_BACKEND_AUTO falls back to the simulator. Keeps nothing of `mil`.
ANE_API ane_status ane_mil_compile(const ane_mil *mil, const ane_config *config,
                                   ane_mil_program **out);
// Free the program's requests first.
ANE_API void ane_mil_program_free(ane_mil_program *program);

typedef struct {
    const char *backend;  // "ane" or "sim".
    // This says why the backend or the route is not the first choice. It is NULL if both are.
    const char *fallback;
    const char *route;  // "client" or "memory".
    // This includes loading. On "sim" it is CPU time, and not an ANE's.
    double compile_seconds;
    bool was_cached;  // The system had it compiled, so it was only loaded.
} ane_mil_program_info;

ANE_API const ane_mil_program_info *ane_mil_program_describe(const ane_mil_program *program);

typedef struct {
    const char *name;
    bool is_output;
    ane_shape shape;
    size_t count;       // The number of elements.
    size_t row_stride;  // In bytes, as the device reports it.
} ane_mil_port_info;

// Lists the inputs and then the outputs, in the order that they bind. NULL past the last one.
ANE_API const ane_mil_port_info *ane_mil_program_port(const ane_mil_program *program, size_t index);

// A request has a surface for each port, zeroed at first. It can be submitted any number of times.
// Only one thread at a time may use a program and its requests.
typedef struct ane_mil_request ane_mil_request;

ANE_API ane_status ane_mil_request_create(ane_mil_program *program, ane_mil_request **out);
// If the request is in flight, this waits for it first.
ANE_API void ane_mil_request_free(ane_mil_request *request);
// These write and read a port's values, which are dense and row-major. An fp16 port rounds them.
// Neither call is allowed while the request is in flight.
ANE_API ane_status ane_mil_request_write(ane_mil_request *request, const char *port,
                                         const float *values, size_t count);
ANE_API ane_status ane_mil_request_read(ane_mil_request *request, const char *port, float *values,
                                        size_t count);
// Starts an evaluation and returns. Up to 127 requests of a program may be in flight.
ANE_API ane_status ane_mil_request_submit(ane_mil_request *request);
// Blocks until that evaluation ends, and gives its status.
ANE_API ane_status ane_mil_request_wait(ane_mil_request *request);
// Gives a port's memory and its IOSurfaceRef, which are valid until the request is freed.
ANE_API ane_status ane_mil_request_surface(ane_mil_request *request, const char *port,
                                           const ane_surface_info **out);
