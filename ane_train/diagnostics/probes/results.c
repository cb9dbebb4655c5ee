// Records what a probe finds, in its summary, its list of quirks and its JSON details.
#include <stdarg.h>
#include <stdio.h>

#include "ane_train/diagnostics/probes/probe.h"

static const double RIGHT_WITHIN = 0.02, NEAR_WITHIN = 0.15;

static cJSON *noted(ane_probe *probe, cJSON *added) {
    if (!added && !probe->status) probe->status = ANE_E_MEMORY;
    return added;
}

void ane_probe_summarize(ane_probe *probe, const char *format, ...) {
    char phrase[ANE_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    locale_t previous = ane_c_locale_enter();
    vsnprintf(phrase, sizeof phrase, format, arguments);
    ane_c_locale_leave(previous);
    va_end(arguments);
    ane_text_printf(&probe->summary, probe->summary.length ? "; %s" : "%s", phrase);
}

void ane_probe_name_quirk(ane_probe *probe, const char *quirk) {
    ane_text_printf(&probe->quirks, probe->quirks.length ? ",%s" : "%s", quirk);
}

cJSON *ane_probe_add_row(ane_probe *probe, const char *list) {
    cJSON *rows = cJSON_GetObjectItemCaseSensitive(probe->details, list);
    if (!rows) rows = noted(probe, cJSON_AddArrayToObject(probe->details, list));
    cJSON *row = rows ? noted(probe, cJSON_CreateObject()) : NULL;
    if (row) cJSON_AddItemToArray(rows, row);
    return row;
}

void ane_probe_set_text(ane_probe *probe, cJSON *object, const char *key, const char *text) {
    noted(probe, cJSON_AddStringToObject(object, key, text));
}

void ane_probe_set_number(ane_probe *probe, cJSON *object, const char *key, double number) {
    noted(probe, cJSON_AddNumberToObject(object, key, number));
}

ane_probe_outcome ane_probe_outcome_of(ane_probe *probe, ane_status status,
                                       ane_probe_outcome failure) {
    if (status == ANE_E_MEMORY && !probe->status) probe->status = status;
    return status ? failure : ANE_PROBE_RIGHT;
}

ane_probe_outcome ane_probe_outcome_of_error(double error, bool exact) {
    if (error <= (exact ? 0 : RIGHT_WITHIN)) return ANE_PROBE_RIGHT;
    ane_set_error("an output is off by %.3g%% of its norm", 100 * error);
    return error <= NEAR_WITHIN ? ANE_PROBE_NEARLY_RIGHT : ANE_PROBE_WRONG;
}

ane_probe_outcome ane_probe_record(ane_probe *probe, const char *label, ane_probe_outcome outcome,
                                   ane_probe_need need) {
    static const char *const words[] = {
        [ANE_PROBE_RIGHT] = "right",           [ANE_PROBE_NEARLY_RIGHT] = "slightly wrong",
        [ANE_PROBE_WRONG] = "wrong",           [ANE_PROBE_NOT_EVALUATED] = "not evaluated",
        [ANE_PROBE_NOT_LOADED] = "not loaded", [ANE_PROBE_NOT_COMPILED] = "not compiled",
    };
    cJSON *row = ane_probe_add_row(probe, "checks");
    ane_probe_set_text(probe, row, "check", label);
    ane_probe_set_text(probe, row, "outcome", words[outcome]);
    if (outcome == ANE_PROBE_RIGHT) return outcome;
    ane_probe_set_text(probe, row, "error", ane_last_error());
    ane_probe_summarize(probe, "%s: %s", label, words[outcome]);
    if (need == ANE_PROBE_REQUIRED) probe->passed = false;
    return outcome;
}

ane_probe_outcome ane_probe_check(ane_probe *probe, const char *label, ane_probe_trial *trial,
                                  ane_probe_need need) {
    ane_probe_outcome outcome =
        ane_probe_record(probe, label, ane_probe_trial_run(probe, trial), need);
    ane_probe_trial_free(probe, trial);
    return outcome;
}
