#include "tuner/run/idle.h"

#include "tuner/base/warning.h"

static bool is_idle(const job *job, int family, int axis) {
    json_auto_t *binaries = json_object(); /* by the values of the other parameters */
    bool has_twins = false;
    for (int i = 0; i < job->trials.count; i++) {
        const trial *trial = job->trials.items[i];
        if (trial->point.family != family || !*trial->binary.hex) continue;
        point others = trial->point;
        others.at[axis] = 0;
        auto_free char *key = in_hex(
            others.at, sizeof *others.at * (size_t)job->instance->families[family].param_count);
        if (*get_text(binaries, key) && strcmp(get_text(binaries, key), trial->binary.hex) != 0)
            return false;
        put_text(binaries, key, trial->binary.hex);
        has_twins |= trial->twin && trial->twin->point.family == family &&
                     trial->twin->point.at[axis] != trial->point.at[axis];
    }
    return has_twins;
}

void idle_parameters_warn(const job *job) {
    const instance *instance = job->instance;
    for (int i = 0; i < instance->family_count; i++)
        for (int axis = 0; axis < instance->families[i].param_count; axis++)
            if ((!instance->space->op || instance->families[i].has_macros) && is_idle(job, i, axis))
                warn("%s: the parameter %s of %s changed no compiled code in these trials, so the "
                     "winner's value of it may mean nothing",
                     instance->space->path, instance->families[i].params[axis].name,
                     instance->families[i].name);
}
