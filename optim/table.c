#include "optim/table.h"

const ane_optim_row *ane_optim_find(ane_optimizer_kind kind) {
    ane_isa isa = ane_isa_best();
    const ane_optim_table *table = ANE_ISA_PICK(ane_optimizers, isa);
    return (size_t)kind < table->count && table->rows[kind].update ? &table->rows[kind] : NULL;
}

const char *ane_optimizer_name(ane_optimizer_kind kind) {
    const ane_optim_row *row = ane_optim_find(kind);
    return row ? row->name : NULL;
}
