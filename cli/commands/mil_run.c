// `ane-train mil run`: evaluates a MIL program once.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands/mil.h"
#include "cli/support/paths.h"

#define LARGEST_HALF 65504.0f

static const char *out_folder;
static float fill;

typedef struct {
    ane_mil *mil;
    ane_mil_program *program;
    ane_mil_request *request;
    const char **files;  // Each input has its file here, or NULL.
    size_t input_count;
} mil_run;

static const char *shape_text(ane_shape shape) {
    ane_text text = {0};
    ane_text_printf(&text, "[");
    for (int i = 0; i < shape.rank; i++)
        ane_text_printf(&text, "%s%d", i ? ", " : "", shape.dims[i]);
    ane_text_printf(&text, "]");
    return cli_keep(&text);
}

static const char *list_inputs(const mil_run *s) {
    ane_text text = {0};
    for (size_t i = 0; i < s->input_count; i++) {
        const ane_mil_port_info *port = ane_mil_program_port(s->program, i);
        ane_text_printf(&text, "%s%s %s", i ? ", " : "", port->name, shape_text(port->shape));
    }
    return cli_keep(&text);
}

// Returns the index of the input with this name, or input_count if there is none.
static size_t find_input(const mil_run *s, const char *name, size_t length) {
    size_t at = 0;
    for (; at < s->input_count; at++) {
        const char *own = ane_mil_program_port(s->program, at)->name;
        if (strlen(own) == length && strncmp(own, name, length) == 0) break;
    }
    return at;
}

// Matches an operand to an input. It is NAME=FILE, or a file that is named after its input, or any
// file if the program has one input.
static cli_status assign_file(mil_run *s, const char *operand) {
    size_t name_length = strcspn(operand, "=/");
    bool is_named = operand[name_length] == '=';
    const char *base = strrchr(operand, '/') ? strrchr(operand, '/') + 1 : operand;
    size_t at =
        is_named ? find_input(s, operand, name_length) : find_input(s, base, strcspn(base, "."));
    if (!is_named && s->input_count == 1) at = 0;
    if (at == s->input_count)
        return cli_usage("%s names no input; write NAME=FILE for each of %s", cli_safe(operand),
                         list_inputs(s));
    if (s->files[at])
        return cli_usage("the input %s is given twice", ane_mil_program_port(s->program, at)->name);
    s->files[at] = is_named ? operand + name_length + 1 : operand;
    return CLI_DONE;
}

static ane_shape without_ones(ane_shape shape) {
    ane_shape result = {0};
    for (int i = 0; i < shape.rank; i++)
        if (shape.dims[i] != 1) result.dims[result.rank++] = shape.dims[i];
    return result;
}

static cli_status write_array(mil_run *s, const ane_mil_port_info *port, const char *path,
                              const ane_array *array) {
    ane_shape given = without_ones(array->shape), wanted = without_ones(port->shape);
    if (memcmp(&given, &wanted, sizeof given) != 0)
        return cli_fail("%s has the shape %s, but the input %s is %s", cli_safe(path),
                        shape_text(array->shape), port->name, shape_text(port->shape));
    int64_t beyond = 0;
    for (size_t i = 0; i < array->count; i++) beyond += !(fabsf(array->values[i]) <= LARGEST_HALF);
    if (beyond)
        cli_warn("%s: the device takes %s beyond fp16's range as infinite", cli_safe(path),
                 cli_plural(beyond, "value"));
    return cli_check(ane_mil_request_write(s->request, port->name, array->values, array->count));
}

static cli_status write_input(mil_run *s, size_t index) {
    const ane_mil_port_info *port = ane_mil_program_port(s->program, index);
    const char *path = s->files[index];
    cli_status status;
    if (path) {
        ane_array *array;
        CLI_TRY(cli_check(ane_array_load(path, &array)));
        status = write_array(s, port, path, array);
        ane_array_free(array);
    } else if (cli_given(&fill)) {
        float *values = cli_alloc(port->count, sizeof *values);
        for (size_t i = 0; i < port->count; i++) values[i] = fill;
        status = cli_check(ane_mil_request_write(s->request, port->name, values, port->count));
        free(values);
    } else {
        status = cli_usage(
            "the input %s has no file; write NAME=FILE.npy for each of %s, or give --fill",
            port->name, list_inputs(s));
    }
    return status;
}

static void summarise(const ane_mil_port_info *port, const float *values, cJSON *item,
                      cli_table *table) {
    float least = INFINITY, most = -INFINITY;
    int64_t infinite = 0;
    for (size_t i = 0; i < port->count; i++) {
        infinite += !isfinite(values[i]);
        if (!isfinite(values[i])) continue;
        least = fminf(least, values[i]);
        most = fmaxf(most, values[i]);
    }
    if (least > most) least = most = NAN;
    cli_json_text(item, "name", port->name);
    cJSON_AddItemToObject(item, "shape", cJSON_CreateIntArray(port->shape.dims, port->shape.rank));
    cJSON_AddNumberToObject(item, "min", least);
    cJSON_AddNumberToObject(item, "max", most);
    cJSON_AddNumberToObject(item, "infinite", (double)infinite);
    cli_table_cell(table, "%s", port->name);
    cli_table_cell(table, "%s", shape_text(port->shape));
    cli_table_cell(table, isnan(least) ? "-" : "%.5g", least);
    cli_table_cell(table, isnan(most) ? "-" : "%.5g", most);
    cli_table_cell(table, "%s", cli_count(infinite));
}

static cli_status read_output(mil_run *s, const ane_mil_port_info *port, cJSON *list,
                              cli_table *table) {
    float *values = cli_alloc(port->count, sizeof *values);
    const char *path = out_folder ? cli_join(out_folder, cli_format("%s.npy", port->name)) : NULL;
    ane_status status = ane_mil_request_read(s->request, port->name, values, port->count);
    if (!status && path) status = ane_array_save(path, values, port->shape);
    if (!status) {
        cJSON *item = cli_json_item(list);
        summarise(port, values, item, table);
        cli_json_text(item, "file", path);
    }
    free(values);
    return cli_check(status);
}

static cli_status read_outputs(mil_run *s, cJSON *result) {
    if (out_folder) CLI_TRY(cli_check(ane_folder_create(out_folder)));
    cJSON *list = cJSON_AddArrayToObject(result, "outputs");
    cli_table table = {.align = "llrrr"};
    cli_table_head(&table, "output|shape|min|max|infinite");
    cli_status status = CLI_DONE;
    const ane_mil_port_info *port;
    for (size_t i = s->input_count; !status && (port = ane_mil_program_port(s->program, i)); i++)
        status = read_output(s, port, list, &table);
    cli_table_print(&table);
    if (!status && out_folder)
        cli_note("Wrote each output to %s as NAME.npy", cli_safe(out_folder));
    return status;
}

static cli_status compile(mil_run *s, const char *path, cJSON *result) {
    ane_config config = cli_settings.config;
    CLI_TRY(cli_check(ane_mil_open(path, &s->mil)));
    CLI_TRY(cli_guard_device(&config));
    if (config.backend == ANE_BACKEND_CPU) config.backend = ANE_BACKEND_SIM;
    ane_status status = ane_mil_compile(s->mil, &config, &s->program);
    if (status == ANE_E_DEVICE) return cli_fail("%s: %s", cli_safe(path), ane_last_error());
    CLI_TRY(cli_check(status));
    const ane_mil_program_info *info = ane_mil_program_describe(s->program);
    cli_json_text(result, "backend", info->backend);
    cli_json_text(result, "fallback", info->fallback ? info->fallback : cli_settings.fallback);
    cli_json_text(result, "route", info->route);
    cJSON_AddBoolToObject(result, "cached", info->was_cached);
    cJSON_AddNumberToObject(result, "compile_seconds", info->compile_seconds);
    cli_note("Running on %s", info->backend);
    return cli_check(ane_mil_request_create(s->program, &s->request));
}

static cli_status evaluate(mil_run *s, const cli_call *call) {
    CLI_TRY(compile(s, call->operands[0], call->result));
    const ane_mil_port_info *port;
    while ((port = ane_mil_program_port(s->program, s->input_count)) && !port->is_output)
        s->input_count++;
    s->files = cli_alloc(s->input_count, sizeof *s->files);
    for (int i = 1; i < call->count; i++) CLI_TRY(assign_file(s, call->operands[i]));
    for (size_t i = 0; i < s->input_count; i++) CLI_TRY(write_input(s, i));
    CLI_TRY(cli_check(ane_mil_request_submit(s->request)));
    CLI_TRY(cli_check(ane_mil_request_wait(s->request)));
    return read_outputs(s, call->result);
}

static cli_status run(const cli_call *call) {
    mil_run s = {0};
    cli_status status = evaluate(&s, call);
    free(s.files);
    ane_mil_request_free(s.request);
    ane_mil_program_free(s.program);
    ane_mil_free(s.mil);
    return status;
}

static const cli_group options = {
    "Options",
    (const cli_option[]){
        {"out", CLI_PATH, &out_folder, "DIR", .help = "Write each output there as NAME.npy"},
        {"fill", CLI_FLOAT, &fill, "X", .help = "The value of every input that has no file",
         .least = -LARGEST_HALF, .most = LARGEST_HALF},
        {"backend", CLI_CHOICE, &cli_settings.config.backend, "auto|ane|sim",
         .help = "The Neural Engine or its simulator; auto is ane where that works, else sim"},
        {"route", CLI_CHOICE, &cli_settings.config.route, "auto|client|memory",
         .help = "Reach the Neural Engine through _ANEClient or _ANEInMemoryModel"},
        {"quirk", CLI_LIST, &cli_settings.config.quirks, "NAME",
         .help = "Have the simulator act as some Macs are reported to; may be repeated"},
        {0},
    },
};

const cli_command cli_mil_run_command = {
    .name = "run",
    .operands = "FILE [INPUT...]",
    .summary = "Run a MIL program once, on NumPy arrays",
    .details =
        "FILE is a text, or a folder with a model.mil. Each INPUT is NAME=FILE.npy. The name can "
        "be left out if the file is called NAME.npy, or if there is one input. An array must have "
        "its "
        "input's shape, apart from axes of size 1.",
    .examples =
        "ane-train mil run model.mil x=a.npy y=b.npy --out results\n"
        "ane-train mil run model.mil --fill 1 --backend sim --quirk wide-accumulator",
    .groups = {&options},
    .run = run,
};
