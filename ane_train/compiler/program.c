#include "ane_train/compiler/program.h"

#include "ane_train/base/fp16.h"
#include "ane_train/base/memory.h"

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
