#include "ane_train/diagnostics/probes/builder.h"

#include <stdio.h>

#include "ane_train/base/fp16.h"
#include "ane_train/base/random.h"

static const char *const file_paths[ANE_PROBE_MAX_FILES] = {"weights/weight.bin",
                                                            "weights/more.bin"};

float ane_probe_value(size_t tensor, size_t index) {
    return (float)((int)(ane_random(ane_random(0, tensor), index) % 17) - 8) / 8;
}

static void add_port(ane_probe_ports_written *ports, const char *name) {
    snprintf(ports->names[ports->count++], sizeof *ports->names, "%s", name);
}

void ane_probe_write_input(ane_probe_builder *builder, const char *name, ane_shape shape) {
    ane_mil_write_input(&builder->writer, name, shape);
    add_port(&builder->inputs, name);
}

void ane_probe_write_output(ane_probe_builder *builder, const char *name) {
    ane_mil_write_output(&builder->writer, name);
    add_port(&builder->outputs, name);
}

void ane_probe_write_weights(ane_probe_builder *builder, const char *name, ane_shape shape,
                             size_t tensor, int file) {
    size_t count = ane_shape_count(shape), record;
    if (ane_mil_blob_add(&builder->blobs[file], ANE_MIL_BLOB_FP16, count * sizeof(ane_half),
                         &record)) {
        builder->failed = true;
        return;
    }
    ane_half *data = ane_mil_blob_data(&builder->blobs[file], record);
    for (size_t i = 0; i < count; i++) data[i] = ane_float_to_half(ane_probe_value(tensor, i));
    ane_mil_write_weight(&builder->writer, name, shape, file_paths[file], record);
}

void ane_probe_write_binary(ane_probe_builder *builder, const char *name, ane_shape shape,
                            const char *op, const char *x, const char *y) {
    ane_mil_write_op(&builder->writer, name, shape, op,
                     ANE_MIL_ARGS(ane_mil_variable("x", x), ane_mil_variable("y", y)));
}

void ane_probe_write_with_number(ane_probe_builder *builder, const char *name, ane_shape shape,
                                 const char *op, const char *x, float y) {
    ane_mil_write_op(&builder->writer, name, shape, op,
                     ANE_MIL_ARGS(ane_mil_variable("x", x), ane_mil_fp16("y", y)));
}

void ane_probe_write_slice(ane_probe_builder *builder, const char *name, ane_shape shape,
                           const char *x, int start) {
    const int begin[] = {0, 0, 0, start};
    ane_mil_write_op(&builder->writer, name, shape, "slice_by_size",
                     ANE_MIL_ARGS(ane_mil_ints("begin", begin, 4),
                                  ane_mil_ints("size", shape.dims, 4), ane_mil_variable("x", x)));
}

void ane_probe_write_reshape(ane_probe_builder *builder, const char *name, ane_shape shape,
                             const char *x) {
    ane_mil_write_op(&builder->writer, name, shape, "reshape",
                     ANE_MIL_ARGS(ane_mil_ints("shape", shape.dims, 4), ane_mil_variable("x", x)));
}

void ane_probe_write_matmul(ane_probe_builder *builder, const char *name, ane_shape shape,
                            const char *x, const char *y, bool transpose_x) {
    ane_mil_write_op(
        &builder->writer, name, shape, "matmul",
        ANE_MIL_ARGS(ane_mil_bool("transpose_x", transpose_x), ane_mil_bool("transpose_y", false),
                     ane_mil_variable("x", x), ane_mil_variable("y", y)));
}

void ane_probe_write_conv(ane_probe_builder *builder, const char *name, ane_shape shape,
                          const char *x, int channels, size_t tensor, int file) {
    static const int ones[] = {1, 1}, zeros[] = {0, 0, 0, 0};
    char weight[32];
    snprintf(weight, sizeof weight, "%s_w", name);
    ane_probe_write_weights(builder, weight, (ane_shape){4, {shape.dims[1], channels, 1, 1}},
                            tensor, file);
    const ane_mil_arg arguments[] = {
        ane_mil_variable("bias", builder->conv_bias),
        ane_mil_ints("dilations", ones, 2),
        ane_mil_int("groups", 1),
        ane_mil_ints("pad", zeros, 4),
        ane_mil_string("pad_type", "valid"),
        ane_mil_ints("strides", ones, 2),
        ane_mil_variable("weight", weight),
        ane_mil_variable("x", x),
    };
    int first = builder->conv_bias ? 0 : 1;
    ane_mil_write_op(&builder->writer, name, shape, "conv", arguments + first,
                     (int)ANE_LENGTH(arguments) - first);
}

ane_status ane_probe_builder_finish(ane_probe_builder *builder, ane_route route,
                                    ane_device_source *out) {
    if (builder->failed) return ane_fail_memory();
    if (!builder->text.length) ANE_TRY(ane_mil_writer_finish(&builder->writer, &builder->text));
    ANE_TRY(ane_text_status(&builder->text));
    *out = (ane_device_source){.text = builder->text.data,
                               .text_size = builder->text.length,
                               .files = builder->files,
                               .route = route};
    out->key = ane_hash_bytes(out->key, out->text, out->text_size);
    for (int i = 0; i < ANE_PROBE_MAX_FILES; i++) {
        const ane_mil_blob *blob = &builder->blobs[i];
        if (!blob->size) continue;
        builder->files[out->file_count++] =
            (ane_mil_weight_file){file_paths[i], blob->data, blob->size};
        out->key = ane_hash_bytes(out->key, blob->data, blob->size);
    }
    return ANE_OK;
}

void ane_probe_builder_free(ane_probe_builder *builder) {
    ane_mil_writer_free(&builder->writer);
    ane_text_free(&builder->text);
    for (int i = 0; i < ANE_PROBE_MAX_FILES; i++) ane_mil_blob_free(&builder->blobs[i]);
}
