// Names a program's instructions and hands them to the MIL writer.
#include <stdio.h>
#include <string.h>

#include "ane_train/compiler/mil_builder.h"

typedef struct {
    bool needed;
    ane_mil_name name;
} variable;

typedef struct {
    const ane_compiler_program *program;
    ane_mil_writer writer;
    variable *variables;  // There is one for each instruction.
    int numbered;         // This counts the names such as t0 and w1 that are taken.
} printer;

static ane_mil_name next_name(printer *p, char letter) {
    ane_mil_name name;
    snprintf(name.text, sizeof name.text, "%c%d", letter, p->numbered++);
    return name;
}

static ane_mil_name port_name(const printer *p, int port) {
    ane_mil_name name;
    snprintf(name.text, sizeof name.text, "%s", p->program->ports[port].name);
    return name;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const ane_mil_arg *)a)->key, ((const ane_mil_arg *)b)->key);
}

static ane_mil_name print_op(printer *p, const ane_compiler_instruction *instruction) {
    ane_mil_arg arguments[ANE_COMPILER_MAX_ATTRIBUTES + 2];
    int count = 0;
    for (; count < ANE_COMPILER_MAX_ATTRIBUTES && instruction->attributes[count].key; count++)
        arguments[count] = instruction->attributes[count];
    const char *const *keys = instruction->keys;
    const char *names[] = {p->variables[instruction->operands[0]].name.text,
                           p->variables[instruction->operands[1]].name.text};
    if (keys[1] && !strcmp(keys[0], keys[1])) {
        arguments[count++] = ane_mil_tuple(keys[0], names, 2);
    } else {
        arguments[count++] = ane_mil_variable(keys[0], names[0]);
        if (keys[1]) arguments[count++] = ane_mil_variable(keys[1], names[1]);
    }
    qsort(arguments, (size_t)count, sizeof *arguments, compare_keys);
    ane_mil_name name = instruction->output
                            ? port_name(p, p->program->input_count + instruction->output - 1)
                            : next_name(p, 't');
    ane_mil_write_op(&p->writer, name.text, instruction->shape, instruction->op, arguments, count);
    return name;
}

static ane_mil_name print_weight(printer *p, const ane_compiler_instruction *instruction) {
    ane_mil_name name = next_name(p, 'w');
    ane_mil_write_weight(&p->writer, name.text, instruction->shape, ANE_BLOB_PATH,
                         instruction->index);
    return name;
}

// Returns the name of the instruction's result.
static ane_mil_name print_instruction(printer *p, const ane_compiler_instruction *instruction) {
    switch (instruction->kind) {
        case ANE_INSTRUCTION_INPUT: return port_name(p, (int)instruction->index);
        case ANE_INSTRUCTION_WEIGHT: return print_weight(p, instruction);
        case ANE_INSTRUCTION_SCALAR:
            return ane_mil_write_constant(&p->writer, ane_mil_fp16("", instruction->scalar));
        case ANE_INSTRUCTION_COMPUTE:
        case ANE_INSTRUCTION_MOVE: break;
    }
    return print_op(p, instruction);
}

static void mark_needed(const ane_compiler_mil_builder *mil, variable *variables) {
    for (int id = mil->instruction_count - 1; id >= 0; id--) {
        const ane_compiler_instruction *instruction = &mil->instructions[id];
        variables[id].needed |= instruction->output > 0;
        for (int i = 0; variables[id].needed && i < instruction->operand_count; i++)
            variables[instruction->operands[i]].needed = true;
    }
}

ane_status ane_compiler_mil_print(const ane_compiler_mil_builder *mil, bool old_dialect) {
    ane_compiler_program *program = mil->program;
    printer p = {.program = program, .writer.old_dialect = old_dialect};
    p.variables = ane_alloc((size_t)mil->instruction_count, sizeof *p.variables);
    if (!p.variables) return ANE_E_MEMORY;
    for (int i = 0; i < program->input_count; i++) {
        const int *dims = program->ports[i].dims;
        ane_mil_write_input(&p.writer, program->ports[i].name,
                            ANE_SHAPE(1, dims[0], dims[1], dims[2]));
    }
    mark_needed(mil, p.variables);
    for (int id = 0; id < mil->instruction_count; id++)
        if (p.variables[id].needed)
            p.variables[id].name = print_instruction(&p, &mil->instructions[id]);
    for (int i = 0; i < program->output_count; i++)
        ane_mil_write_output(&p.writer, program->ports[program->input_count + i].name);
    ane_status status = ane_mil_writer_finish(&p.writer, &program->text);
    ane_mil_writer_free(&p.writer);
    free(p.variables);
    return status;
}
