/* SASS, from nvdisasm. */
#pragma once

#include "tuner/codegen/candidate.h"

/* Of a built candidate. If it was compiled with line information, each line of its source stands
 * above the instructions that came from it. The caller frees the result. Threads may call it at
 * once. */
char *disassemble(const candidate *candidate, error *error);
