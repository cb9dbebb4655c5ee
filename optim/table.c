#include "optim/table.h"

#include "optim/custom.h"

const ane_optim_row *ane_optim_find(ane_optimizer_kind kind) {
    ane_isa isa = ane_isa_best();
    const ane_optim_table *table = ANE_ISA_PICK(ane_optimizers, isa);
    return (size_t)kind < table->count && table->rows[kind].update ? &table->rows[kind] : NULL;
}

const ane_optim_row *ane_optim_row_for(const ane_config *config) {
    static const ane_optim_row custom = {"custom", .update_tensors = ane_custom_update};
    return config->update_tensor ? &custom : ane_optim_find(config->optimizer);
}

const char *ane_optimizer_name(ane_optimizer_kind kind) {
    const ane_optim_row *row = ane_optim_find(kind);
    return row ? row->name : NULL;
}
