#include "optim/table.h"

#include "optim/custom.h"

// Gives the row that was built for this CPU's instruction set, or NULL if `kind` has no row.
static const ane_optim_row *find_row(ane_optimizer_kind kind) {
    ane_isa isa = ane_isa_best();
    const ane_optim_table *table = ANE_ISA_PICK(ane_optimizers, isa);
    return (size_t)kind < table->count && table->rows[kind].update ? &table->rows[kind] : NULL;
}

const ane_optim_row *ane_optim_row_for(const ane_config *config) {
    static const ane_optim_row custom = {"custom", .update_tensors = ane_custom_update};
    return config->update_tensor ? &custom : find_row(config->optimizer);
}

const char *ane_optimizer_name(ane_optimizer_kind kind) {
    const ane_optim_row *row = find_row(kind);
    return row ? row->name : NULL;
}
