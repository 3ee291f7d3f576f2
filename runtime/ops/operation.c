#include "runtime/ops/operation.h"

#include <string.h>

#define LIST_OPERATION(name) &name##_operation,
const operation *const operations[] = {OPERATIONS(LIST_OPERATION) NULL};

const operation *operation_named(const char *name) {
    for (int i = 0; operations[i]; i++)
        if (strcmp(operations[i]->name, name) == 0) return operations[i];
    return NULL;
}

const operation *operation_called(const char *short_name) {
    for (int i = 0; operations[i]; i++)
        if (strcmp(operation_short_name(operations[i]), short_name) == 0) return operations[i];
    return NULL;
}

const char *operation_short_name(const operation *operation) {
    const char *dot = strchr(operation->name, '.');
    return dot ? dot + 1 : operation->name;
}
