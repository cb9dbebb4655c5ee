// Fails the allocations of a job, one in each try. The job must end in ANE_E_MEMORY, or do without
// and give the same result. Under AddressSanitizer, any leak fails the program when it ends.
#pragma once

#include "tests/support/sessions.h"

// This holds whatever a job makes. All of it is freed after each try.
typedef struct {
    ane_config config;
    const char *source, *saved;
    ane_model *given;  // The job borrows this model, so making it is no part of the sweep.
    ane_data *data, *held_out;
    ane_trainer *trainer;
    ane_model *model, *reference;
    ane_metrics *metrics;
    ane_plan *plan;
    ane_comparison *comparison;
    ane_mil *mil;
    ane_mil_program *program;
    ane_mil_request *request;
    char *spec, *schema;
    double result;
} job;

// Fails each allocation in turn.
void sweep(ane_status (*run)(job *), job work);
// Fails only the first allocation from each call stack, for a job with too many to try them all.
void sweep_call_stacks(ane_status (*run)(job *), job work);
