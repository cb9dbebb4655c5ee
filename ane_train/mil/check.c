#include "ane_train/mil/check.h"

#include <string.h>

bool ane_mil_is_constant(const mil_variable *variable) {
    static const char prefix[] = "constexpr_";
    const mil_statement *producer = variable->producer;
    return variable->value || (producer && strncmp(producer->op, prefix, strlen(prefix)) == 0);
}

ane_status ane_mil_check_text(const char *text, size_t size, const ane_mil_weight_file *files,
                              size_t file_count, mil_checked *out) {
    *out = (mil_checked){.files = files, .file_count = file_count};
    mil_place where;
    ane_status status = ane_mil_parse(text, size, &out->tree, &where);
    if (status == ANE_E_FORMAT) {
        ane_mil_tree_free(&out->tree);
        ane_mil_flag(&out->findings, MIL_RULE_SYNTAX, where, "%s", ane_last_error());
        return ane_mil_findings_finish(&out->findings);
    }
    ANE_TRY(status);
    out->parsed = true;
    ANE_TRY(ane_mil_check_names(out));
    ane_mil_check_blobs(out);
    ANE_TRY(ane_mil_check_types(out));
    for (const mil_function *function = out->tree.functions; function; function = function->next)
        ane_mil_check_ops(out, &function->body);
    ane_mil_check_program(out);
    return ane_mil_findings_finish(&out->findings);
}

void ane_mil_checked_free(mil_checked *checked) {
    ane_mil_tree_free(&checked->tree);
    ane_mil_findings_free(&checked->findings);
}
