#include "runtime/plan/binding.h"

#include <inttypes.h>
#include <string.h>

static void put(binding *binding, int input, int64_t value) {
    binding->values[input] = value;
    binding->given |= 1ULL << input;
}

static void put_real(binding *binding, int input, double real) {
    int64_t bits;
    memcpy(&bits, &real, sizeof bits);
    put(binding, input, bits);
}

void binding_put(binding *binding, int input, const tune_argument *argument) {
    if (argument->type == TUNE_REAL) {
        put_real(binding, input, argument->real);
    } else {
        put(binding, input,
            argument->type == TUNE_BUFFER ? (intptr_t)argument->buffer : argument->integer);
    }
}

double binding_real(const binding *binding, int input) {
    double real;
    memcpy(&real, &binding->values[input], sizeof real);
    return real;
}

static bool refuse_name(const plan *plan, const char *name, error *error) {
    error_set(error, TUNE_BAD_ARGUMENT, "the kernel has no argument \"%s\"; it takes", name);
    for (int i = 0; i < plan->input_count; i++)
        error_append(error, "%s %s", i ? "," : "", plan->inputs[i].name);
    return false;
}

bool binding_add(binding *binding, const plan *plan, const tune_argument *arguments, size_t count,
                 error *error) {
    static const char *const makers[] = {"", "tune_buffer", "tune_integer", "tune_real"};
    for (size_t i = 0; i < count; i++) {
        const tune_argument *argument = &arguments[i];
        if (!argument->name) return refuse(error, "argument %zu has no name", i);
        const int input = plan_input_named(plan, argument->name);
        if (input < 0) return refuse_name(plan, argument->name, error);
        const tune_argument_type type = plan->inputs[input].type;
        if (argument->type != type)
            return refuse(error, "%s must be made with %s", argument->name, makers[type]);
        binding_put(binding, input, argument);
    }
    return true;
}

/* Nearly every multiple is a power of two, which needs no division. */
static bool divides(int64_t multiple, int64_t value) {
    return (multiple & (multiple - 1) ? value % multiple : value & (multiple - 1)) == 0;
}

static bool finish_integer(binding *binding, const plan *plan, int index, error *error) {
    const plan_input *input = &plan->inputs[index];
    bool valid = true;
    const int64_t low = expression_value(&plan->expressions, input->low, binding->values, &valid);
    const int64_t high = expression_value(&plan->expressions, input->high, binding->values, &valid);
    if (!(binding->given >> index & 1))
        put(binding, index,
            expression_value(&plan->expressions, input->usual, binding->values, &valid));
    const int64_t value = binding->values[index];
    if (!valid || value < low || value > high)
        return refuse(error, "%s=%" PRId64 ", but the kernel is valid from %" PRId64 " to %" PRId64,
                      input->name, value, low, high);
    return divides(input->multiple, value) ||
           refuse(error, "%s=%" PRId64 ", but the kernel needs a multiple of %" PRId64, input->name,
                  value, input->multiple);
}

static bool finish_real(binding *binding, const plan_input *input, int index, error *error) {
    if (!(binding->given >> index & 1)) put_real(binding, index, input->real);
    const bool zero = binding_real(binding, index) == 0;
    return input->condition == REAL_ANY || zero == (input->condition == REAL_ZERO) ||
           refuse(error, "the kernel is valid only when %s is %szero", input->name,
                  zero ? "not " : "");
}

static bool finish_buffer(int64_t address, const plan_input *input, error *error) {
    if (address == 0) return refuse(error, "%s is a null pointer", input->name);
    return divides(input->multiple, address) ||
           refuse(error, "%s is not aligned to the %" PRId64 " bytes that the kernel needs",
                  input->name, input->multiple);
}

bool binding_finish(binding *binding, const plan *plan, error *error) {
    for (int i = 0; i < plan->input_count; i++) {
        const plan_input *input = &plan->inputs[i];
        if (!input->optional && !(binding->given >> i & 1))
            return refuse(error, "the argument %s is missing", input->name);
        const bool ok = input->type == TUNE_INTEGER ? finish_integer(binding, plan, i, error)
                        : input->type == TUNE_REAL
                            ? finish_real(binding, input, i, error)
                            : finish_buffer(binding->values[i], input, error);
        if (!ok) return false;
    }
    return true;
}
