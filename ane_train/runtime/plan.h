// A pass made ready to run on one rung: its parts, their programs and surfaces, and the values that
// cross between them. This is what the engine's files share.
#pragma once

#include "ane_train/compiler/code.h"
#include "ane_train/devices/cache.h"
#include "ane_train/devices/queue.h"
#include "ane_train/graph/executor.h"
#include "ane_train/runtime/view.h"

typedef struct {
    ane_executor base;
    ane_executor_context context;
    ane_executor *cpu;  // For host parts and the self-check.
    uint64_t cpu_serial;
    ane_cache *cache;
    ane_device *device;
    ane_queue *queue;

    ane_rung rung;
    ane_rung_text rung_name;
    char fallback[ANE_ERROR_CAPACITY];
    ane_fault fault;  // Behind the latest ANE_E_DEVICE.
    bool has_run;
    bool mixed_sizes;  // Some program has had surfaces of several sizes.
    bool doubts;       // A self-check could not tell a small fault from fp16's own loss.
    bool trusted;      // The probe, which can, has passed.

    double compile_seconds, device_seconds, check_seconds;  // Of the current run.
} ane_engine;

// Some nodes of a work graph as a pass for the CPU backend.
typedef struct {
    ane_pass *pass;
    void *plan;
    int *fed;  // The node behind each of its feeds,
    ane_rows *feeds;
    int feed_count;
    int *returned;  // and behind each of its results.
} ane_subpass;

// A port's surfaces. Lanes share the one that need not change from batch to batch.
typedef struct {
    ane_surface *surfaces[ANE_LANES];
    bool per_lane;
    size_t bytes;
    size_t plane_stride, row_stride;  // In elements, as the loaded program reports them.
    int index;                        // In a request.
    ane_half *base;                   // While it is locked.
} ane_buffer;

enum { ANE_SAMPLES = 32 };

typedef struct {
    uint64_t stamps[ANE_LANES];  // Of what the surface holds. 0 is never current.
    bool overflowed[ANE_LANES];
    bool stale;                  // While staging.
    float samples[ANE_SAMPLES];  // Of an output, from the self-check.
} ane_slot_state;

// How the self-check draws its inputs.
typedef struct {
    uint64_t key;
    float amplitude;
} ane_draw;

typedef struct {
    int part;
    ane_code code;
    ane_text text;
    char *ports;  // JSON.
    ane_program_info info;
    ane_hash text_key, key;
    uint64_t baked_stamp;
    bool wont_recur;  // Its weights keep changing, so the system's cache need not keep it.

    ane_lease lease;
    ane_buffer *buffers;     // For each port.
    ane_slot_state *states;  // For each slot.
    int lane;                // Of the latest evaluation.
    bool looks_ahead;        // The next batch is staged during an evaluation,
    bool streams;            // and submitted too.
    bool ahead;              // The other lane is in flight, and pinned, for these inputs:
    uint64_t ahead_serial, ahead_version;

    int until_check;  // Evaluations. It starts as 0.
    bool checked;
    uint64_t checked_stamp;  // The blob that it was checked with.
    ane_draw draw;
} ane_program;

typedef struct {
    ane_place place;
    unsigned depends;
    uint64_t stamp;  // Of the inputs of its latest run on the host.
    ane_subpass subpass;
    ane_program program;
} ane_part;

// A slot of some program. `program` is NULL for none.
typedef struct {
    ane_program *program;
    int slot;
} ane_spot;

typedef struct {
    int node;
    ane_store_entry *parameter;
    ane_spot gradient;  // Where it lies, if not on the host.
    ane_spot weights;   // The input that an update writes the parameter to.
} ane_delivery;

typedef struct {
    ane_engine *engine;
    const ane_pass *pass;
    bool is_probe;
    bool damaged;  // A surface may be stuck locked, so the plan must be made anew.
    ane_work work;
    ane_part *parts;
    const void **values;  // For each node that the host has in fp32.
    float **owned;        // Those of them that the engine itself fills.
    void *images;         // Scratch for patches: `image_size` floats to a thread.
    size_t image_size;
    ane_delivery *deliveries;
    size_t delivery_count;
    double device_share;
    ane_surface_info surface;
} ane_plan;

// Plans (plan.c)

ane_status ane_plan_create(ane_engine *engine, const ane_pass *pass, ane_rung rung, ane_plan **out);
void ane_plan_free(ane_plan *plan);
// Runs the parts. Changes nothing in the store.
ane_status ane_plan_evaluate(ane_plan *plan, const ane_executor_run *run, bool *overflowed);
ane_source ane_plan_source(const ane_plan *plan, int node, const ane_executor_inputs *inputs);
// Equal while a value with this dependence is unchanged, or 0 if that cannot be told.
uint64_t ane_plan_stamp(const ane_plan *plan, unsigned depends, const ane_executor_run *run);
// The slot that holds `node`, in the earliest program that has one of this kind.
ane_spot ane_plan_find(const ane_plan *plan, int node, ane_slot_kind kind);

ane_route ane_engine_route(const ane_engine *engine, ane_rung rung);
void ane_engine_notify(const ane_engine *engine, ane_event event, const char *format, ...)
    ANE_PRINTF(3, 4);

// Host parts (subpass.c, host.c)

typedef enum {
    ANE_SUBPASS_HOST,       // Returns what crosses, and reads leaves where they are.
    ANE_SUBPASS_REFERENCE,  // Returns a program's outputs. What its ports take is fed.
    ANE_SUBPASS_NOISY,      // The same with fp16's errors imitated, and then the sums.
} ane_subpass_kind;

// Free `out` whether or not this succeeds.
ane_status ane_subpass_create(const ane_plan *plan, int part, ane_subpass_kind kind,
                              ane_subpass *out);
void ane_subpass_free(const ane_plan *plan, ane_subpass *subpass);
// With `subpass->feeds` in place of those of `run`.
ane_status ane_subpass_run(const ane_plan *plan, ane_subpass *subpass, const ane_executor_run *run);
const float *ane_subpass_result(const ane_plan *plan, const ane_subpass *subpass, size_t index);
ane_status ane_host_run(ane_plan *plan, int part, const ane_executor_run *run);

// Device parts (program.c)

// Free `program` whether or not this succeeds.
ane_status ane_program_create(ane_plan *plan, int part, bool first, ane_program *program);
void ane_program_free(ane_plan *plan, ane_program *program);
ane_status ane_program_run(ane_plan *plan, ane_program *program, const ane_executor_run *run,
                           bool *overflowed);
// Waits for an evaluation that was submitted ahead, if there is one, and drops its result.
void ane_program_settle(const ane_plan *plan, ane_program *program);
// Evaluates a pinned program's lane, as staged, and waits.
ane_status ane_program_evaluate(ane_plan *plan, ane_program *program, int lane);

// Surfaces (surfaces.c)

// Takes the layout of the pinned program, and makes the surfaces if there are none yet.
ane_status ane_surfaces_adopt(const ane_plan *plan, ane_program *program);
void ane_surfaces_free(const ane_plan *plan, ane_program *program);
ane_status ane_surfaces_bind(const ane_plan *plan, ane_program *program, int lane);
ane_buffer *ane_slot_buffer(const ane_program *program, int slot);
ane_surface *ane_buffer_surface(const ane_buffer *buffer, int lane);
// Does nothing if the slot's port is locked already.
ane_status ane_slot_lock(const ane_plan *plan, const ane_program *program, int slot, int lane,
                         bool write);
// Unlocks all that is locked, inputs for writing. Gives `so_far`, or else its own first failure.
ane_status ane_surfaces_unlock(ane_plan *plan, const ane_program *program, int lane,
                               bool outputs_written, ane_status so_far);
// In elements: the strides of the slot's MIL axes, and its offset in its port.
size_t ane_slot_layout(const ane_program *program, int slot, size_t *strides);
// Of a slot that is locked, or in the blob.
ane_view ane_slot_view(const ane_program *program, int slot);

// Transfers (staging.c)

// Whether an input slot comes straight from the feeds, so that it can be staged ahead.
bool ane_slot_is_early(const ane_plan *plan, const ane_slot *slot);
// Writes the lane's inputs that are not current, or of those only the early ones.
ane_status ane_stage(ane_plan *plan, ane_program *program, int lane, const ane_executor_run *run,
                     bool only_early);
void ane_stage_blob(ane_plan *plan, ane_program *program, const ane_executor_run *run);
// Marks the outputs, so that ane_outputs_lock() can tell if an evaluation left them as they were.
ane_status ane_outputs_mark(ane_plan *plan, ane_program *program, int lane);
ane_status ane_outputs_lock(ane_plan *plan, ane_program *program, int lane);
// Scans the latest evaluation's tensors for overflow, and reads the outputs that cross.
ane_status ane_outputs_collect(ane_plan *plan, ane_program *program, bool *overflowed);

// The self-check (check.c). Compares a pinned program with the CPU, or with its own earlier answer.
ane_status ane_program_check(ane_plan *plan, ane_program *program, const ane_executor_run *run);

// Gradients (deliver.c)

ane_status ane_deliveries_create(ane_plan *plan);
bool ane_deliveries_are_finite(const ane_plan *plan);
// Stores the gradients or applies the update. A failure changes nothing in the store.
ane_status ane_deliver(ane_plan *plan, const ane_executor_run *run);

// Descriptions (describe.c)

ane_status ane_program_describe(const ane_plan *plan, ane_program *program);
ane_status ane_plan_surface(ane_plan *plan, const char *name, const ane_surface_info **out);

// The ladder (ladder.c)

// How far one failure's search has come. Starts as {0}.
typedef struct {
    unsigned channels_tried;
} ane_descent;

// Takes the rung that the config names, or the one remembered for the machine.
ane_status ane_ladder_start(ane_engine *engine);
// Moves to the next rung worth trying, and says so. Fails if there is none.
ane_status ane_ladder_descend(ane_engine *engine, ane_descent *descent);
// Sets the rung, and the session's info. `why` is NULL, or becomes the info's fallback.
void ane_ladder_stand(ane_engine *engine, ane_rung rung, const char *why);
// Checks a tiny program, of the plainest kind, on the rung's dialect and route.
ane_status ane_ladder_probe(ane_engine *engine, ane_rung rung);
