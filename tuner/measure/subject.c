#include "tuner/measure/subject.h"

double operands_bytes(const operands *operands) {
    double bytes = 0;
    for (int i = 0; i < operands->count; i++) bytes += (double)buffer_bytes(&operands->specs[i]);
    return bytes;
}

bool subject_load(subject *subject, const message *message, const json_t *holder, error *error) {
    *subject =
        (struct subject){.plan = plan_parse(message_part(message, holder, "plan", NULL), error)};
    if (subject->plan)
        subject->executor =
            executor_load(subject->plan, message_part(message, holder, "cubin", NULL), error);
    return subject->executor;
}

void subject_unload(subject *subject) {
    executor_free(subject->executor);
    plan_free(subject->plan);
    *subject = (struct subject){0};
}

size_t subject_workspace_bytes(const subject *subject) {
    return subject->plan ? subject->plan->workspace_bytes : 0;
}

size_t subject_zeroed_bytes(const subject *subject) {
    return subject->plan ? subject->plan->zeroed_bytes : 0;
}

bool subject_run(const subject *subject, const operands *operands, CUdeviceptr workspace,
                 CUstream stream, error *error) {
    if (subject->baseline)
        return subject->library->run(subject->baseline, subject->variant, operands->addresses,
                                     error);
    tune_argument buffers[MAX_BUFFERS];
    for (int i = 0; i < operands->count; i++)
        buffers[i] =
            tune_buffer(operands->specs[i].name, (const void *)(uintptr_t)operands->addresses[i]);
    binding binding = {0};
    problem_bind(&operands->problem, subject->plan, &binding);
    return binding_add(&binding, subject->plan, buffers, (size_t)operands->count, error) &&
           binding_finish(&binding, subject->plan, error) &&
           executor_run(subject->executor, &binding, workspace, stream, error);
}
