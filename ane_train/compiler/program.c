#include "ane_train/compiler/program.h"

#include "ane_train/base/fp16.h"
#include "ane_train/base/memory.h"
#include "ane_train/compiler/mil_builder.h"

bool ane_compiler_same_contents(const ane_compiler_port_tensor *a,
                                const ane_compiler_port_tensor *b) {
    return a->node == b->node && a->scalar == b->scalar &&
           ane_compiler_layout_equal(&a->layout, &b->layout);
}

size_t ane_compiler_tensor_strides(const ane_compiler_program *program,
                                   const ane_compiler_port_tensor *tensor, size_t plane_stride,
                                   size_t row_stride, size_t *strides) {
    ane_compiler_padded padded = ane_compiler_padded_of(&tensor->layout);
    strides[2] = 1;
    if (tensor->kind == ANE_PORT_TENSOR_BAKED) {
        strides[1] = (size_t)padded.dims[2];
        strides[0] = strides[1] * (size_t)padded.dims[1];
        return 0;
    }
    // A port whose height is 1 has a channel for each row. A packed port's rows are evenly spaced.
    bool rows_are_channels = program->ports[ane_compiler_port_index(program, tensor)].dims[1] == 1;
    bool packed = program->packed && tensor->kind != ANE_PORT_TENSOR_OUTPUT;
    strides[1] = rows_are_channels ? plane_stride : row_stride;
    strides[0] = rows_are_channels || packed ? strides[1] * (size_t)padded.dims[1] : plane_stride;
    return (size_t)tensor->first_row * strides[1];
}

size_t ane_compiler_baked_bytes(const ane_compiler_port_tensor *tensor) {
    const int *dims = tensor->layout.padded;
    return (size_t)dims[0] * (size_t)dims[1] * (size_t)dims[2] * sizeof(ane_half);
}

void ane_compiler_program_free(ane_compiler_program *program) {
    ane_text_free(&program->text);
    free(program->ports_json);
    free(program->tensors);
    free(program->ports);
}
