#include "ane_train/diagnostics/probes/sketch.h"

#include <stdarg.h>
#include <stdio.h>

#include "ane_train/base/fp16.h"
#include "ane_train/base/random.h"

// The two headers that are known to compile.
static const char NEW_HEADER[] =
    "program(1.3)\n[buildInfo = dict<string, string>({{\"coremlc-component-MIL\", \"3510.2.1\"}, "
    "{\"coremlc-version\", \"3505.4.1\"}, {\"coremltools-component-milinternal\", \"\"}, "
    "{\"coremltools-version\", \"9.0\"}})]\n{\n    func main<ios18>(";
static const char OLD_HEADER[] =
    "program(1.0)\n[buildInfo = dict<tensor<string, []>, tensor<string, []>>("
    "{{\"coremlc-version\", \"3505.4.1\"}})]\n{\n    func main<ios16>(";

static const char *const file_paths[ANE_SKETCH_FILES] = {"weights/weight.bin", "weights/more.bin"};

float ane_sketch_value(size_t tensor, size_t index) {
    return (float)((int)(ane_random(ane_random(0, tensor), index) % 17) - 8) / 8;
}

static void put_tensor_type(const ane_sketch *sketch, ane_text *text, ane_shape shape) {
    ane_text_printf(text, "tensor<%s, [", sketch->fp32 ? "fp32" : "fp16");
    for (int i = 0; i < shape.rank; i++) ane_text_printf(text, i ? ", %d" : "%d", shape.dims[i]);
    ane_text_printf(text, "]>");
}

static void put_scalar_type(ane_sketch *sketch, const char *type) {
    ane_text_printf(&sketch->body, sketch->old_dialect ? "tensor<%s, []>" : "%s", type);
}

static void put_name(ane_sketch *sketch, const char *name) {
    ane_text_printf(&sketch->body, "[name = ");
    put_scalar_type(sketch, "string");
    ane_text_printf(&sketch->body, "(\"%s\")", name);
}

// From after the constant's type to before the type of its value.
static void put_constant_head(ane_sketch *sketch, const char *name) {
    ane_text_printf(&sketch->body, " %s = const()", name);
    put_name(sketch, name);
    ane_text_printf(&sketch->body, ", val = ");
}

static void add_port(ane_sketch_ports *ports, const char *name) {
    snprintf(ports->names[ports->count++], sizeof *ports->names, "%s", name);
}

void ane_sketch_input(ane_sketch *sketch, const char *name, ane_shape shape) {
    if (sketch->inputs.count) ane_text_printf(&sketch->signature, ", ");
    put_tensor_type(sketch, &sketch->signature, shape);
    ane_text_printf(&sketch->signature, " %s", name);
    add_port(&sketch->inputs, name);
}

void ane_sketch_output(ane_sketch *sketch, const char *name) {
    add_port(&sketch->outputs, name);
}

void ane_sketch_scalar(ane_sketch *sketch, const char *name, const char *type, const char *value) {
    put_scalar_type(sketch, type);
    put_constant_head(sketch, name);
    put_scalar_type(sketch, type);
    ane_text_printf(&sketch->body, "(%s)];\n", value);
}

void ane_sketch_vector(ane_sketch *sketch, const char *name, const char *type, int count,
                       const char *values) {
    ane_text_printf(&sketch->body, "tensor<%s, [%d]>", type, count);
    put_constant_head(sketch, name);
    ane_text_printf(&sketch->body, "tensor<%s, [%d]>([%s])];\n", type, count, values);
}

void ane_sketch_op(ane_sketch *sketch, const char *name, ane_shape shape, const char *format, ...) {
    char call[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call, sizeof call, format, arguments);
    va_end(arguments);
    put_tensor_type(sketch, &sketch->body, shape);
    ane_text_printf(&sketch->body, " %s = %s", name, call);
    put_name(sketch, name);
    ane_text_printf(&sketch->body, "];\n");
}

// The name of one of an op's constants.
static const char *part(char buffer[32], const char *op, const char *role) {
    snprintf(buffer, 32, "%s_%s", op, role);
    return buffer;
}

void ane_sketch_matmul(ane_sketch *sketch, const char *name, ane_shape shape, const char *x,
                       const char *y, bool transpose_x) {
    char tx[32], ty[32];
    ane_sketch_scalar(sketch, part(tx, name, "tx"), "bool", transpose_x ? "true" : "false");
    ane_sketch_scalar(sketch, part(ty, name, "ty"), "bool", "false");
    ane_sketch_op(sketch, name, shape, "matmul(transpose_x = %s, transpose_y = %s, x = %s, y = %s)",
                  tx, ty, x, y);
}

void ane_sketch_weights(ane_sketch *sketch, const char *name, ane_shape shape, size_t tensor,
                        int file) {
    size_t count = ane_shape_count(shape), record;
    if (ane_blob_add(&sketch->blobs[file], ANE_BLOB_FP16, count * sizeof(ane_half), &record)) {
        sketch->failed = true;
        return;
    }
    ane_half *data = ane_blob_data(&sketch->blobs[file], record);
    for (size_t i = 0; i < count; i++) data[i] = ane_float_to_half(ane_sketch_value(tensor, i));
    put_tensor_type(sketch, &sketch->body, shape);
    put_constant_head(sketch, name);
    put_tensor_type(sketch, &sketch->body, shape);
    ane_text_printf(&sketch->body, "(BLOBFILE(path = ");
    put_scalar_type(sketch, "string");
    ane_text_printf(&sketch->body, "(\"@model_path/%s\"), offset = ", file_paths[file]);
    put_scalar_type(sketch, "uint64");
    ane_text_printf(&sketch->body, "(%zu)))];\n", record);
}

void ane_sketch_conv(ane_sketch *sketch, const char *name, ane_shape shape, const char *x,
                     int channels, size_t tensor, int file) {
    char dilations[32], groups[32], pad[32], kind[32], strides[32], weight[32], bias[32] = "";
    if (sketch->conv_bias) snprintf(bias, sizeof bias, "bias = %s, ", sketch->conv_bias);
    ane_sketch_vector(sketch, part(dilations, name, "d"), "int32", 2, "1, 1");
    ane_sketch_scalar(sketch, part(groups, name, "g"), "int32", "1");
    ane_sketch_vector(sketch, part(pad, name, "p"), "int32", 4, "0, 0, 0, 0");
    ane_sketch_scalar(sketch, part(kind, name, "t"), "string", "\"valid\"");
    ane_sketch_vector(sketch, part(strides, name, "s"), "int32", 2, "1, 1");
    ane_sketch_weights(sketch, part(weight, name, "w"),
                       (ane_shape){4, {shape.dims[1], channels, 1, 1}}, tensor, file);
    ane_sketch_op(sketch, name, shape,
                  "conv(%sdilations = %s, groups = %s, pad = %s, pad_type = %s, strides = %s, "
                  "weight = %s, x = %s)",
                  bias, dilations, groups, pad, kind, strides, weight, x);
}

static void put_program(ane_sketch *sketch) {
    ane_text *text = &sketch->text;
    ane_text_printf(text, "%s%s) {\n%s    } -> (", sketch->old_dialect ? OLD_HEADER : NEW_HEADER,
                    sketch->signature.data, sketch->body.data);
    for (size_t i = 0; i < sketch->outputs.count; i++)
        ane_text_printf(text, i ? ", %s" : "%s", sketch->outputs.names[i]);
    ane_text_printf(text, ");\n%s}\n", sketch->more.data ? sketch->more.data : "");
}

ane_status ane_sketch_finish(ane_sketch *sketch, ane_route route, ane_program_source *out) {
    if (sketch->failed || sketch->signature.failed || sketch->body.failed || sketch->more.failed)
        return ane_fail_memory();
    if (!sketch->text.length) put_program(sketch);
    ANE_TRY(ane_text_status(&sketch->text));
    *out = (ane_program_source){.text = sketch->text.data,
                                .text_size = sketch->text.length,
                                .files = sketch->files,
                                .route = route};
    out->key = ane_hash_bytes(out->key, out->text, out->text_size);
    for (int i = 0; i < ANE_SKETCH_FILES; i++) {
        const ane_blob *blob = &sketch->blobs[i];
        if (!blob->size) continue;
        sketch->files[out->file_count++] =
            (ane_mil_weight_file){file_paths[i], blob->data, blob->size};
        out->key = ane_hash_bytes(out->key, blob->data, blob->size);
    }
    return ANE_OK;
}

void ane_sketch_free(ane_sketch *sketch) {
    ane_text_free(&sketch->signature);
    ane_text_free(&sketch->body);
    ane_text_free(&sketch->text);
    ane_text_free(&sketch->more);
    for (int i = 0; i < ANE_SKETCH_FILES; i++) ane_blob_free(&sketch->blobs[i]);
}
