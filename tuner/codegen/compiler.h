/* NVRTC. A request has a recipe and a source. Its reply has the cubin, the PTX, each name's symbol
 * and each kernel's resources, or a log of what went wrong. */
#pragma once

#include "tuner/base/message.h"

/* Loads NVRTC, and returns a version that tells its builds apart, as in "13.0 (109338752 bytes)".
 */
const char *compiler_version(error *error);

/* Fails with what to do if this NVRTC has no such target. */
bool compiler_supports(const char *arch, error *error);

/* Needs compiler_version first. */
message compiler_run(const message *request);

/* Each kernel's registers, spill_bytes, shared_bytes and barriers, and whether its wgmma was
 * serialised, from the log of ptxas -v. */
json_t *compiler_read_resources(const char *log);
