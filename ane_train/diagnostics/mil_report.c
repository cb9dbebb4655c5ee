// The public report on a MIL text: what the checker found, and the estimated times.
#include "ane_train/cost/count_mil.h"
#include "ane_train/mil/source.h"

static void estimate(ane_mil *mil, const mil_tree *tree) {
    ane_cost_counts counts = ane_cost_count_tree(tree, &mil->report);
    for (size_t chip = 0; chip < ANE_COST_CHIPS; chip++)
        mil->estimates[chip] = (ane_mil_estimate_info){ane_cost_chip_name(chip),
                                                       ane_cost_evaluation_seconds(chip, &counts)};
}

ane_status ane_mil_check(ane_mil *mil, const ane_mil_report **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(mil);
    ane_mil_findings_free(&mil->findings);
    mil->report = (ane_mil_report){0};
    mil_checked checked;
    ane_status status = ane_mil_check_source(mil, &checked);
    if (!status) {
        mil->findings = checked.findings;
        checked.findings = (mil_findings){0};
        const size_t *counts = mil->findings.by_severity;
        mil->report = (ane_mil_report){.parsed = checked.parsed,
                                       .errors = counts[ANE_MIL_ERROR],
                                       .warnings = counts[ANE_MIL_WARNING],
                                       .notes = counts[ANE_MIL_NOTE]};
        if (checked.parsed) estimate(mil, &checked.tree);
        *out = &mil->report;
    }
    ane_mil_checked_free(&checked);
    return status;
}

const ane_mil_finding_info *ane_mil_finding(const ane_mil *mil, size_t index) {
    return mil && index < mil->findings.count ? &mil->findings.items[index].info : NULL;
}

const ane_mil_estimate_info *ane_mil_estimate(const ane_mil *mil, size_t index) {
    return mil && mil->report.parsed && index < MIL_CHIPS ? &mil->estimates[index] : NULL;
}
