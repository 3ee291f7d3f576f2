/* Tables of problems, for --shapes. A column is a field of the problem, or the label name or group.
 */
#pragma once

#include "tuner/run/session.h"

/* Adds a request for each row. `base` is an incomplete problem that fills in what a row leaves out.
 */
bool shapes_read(const char *path, const problem *base, request_list *requests, error *error);

/* Keeps the requests whose name or group is in the comma-separated list. */
bool shapes_keep(request_list *requests, const char *labels, error *error);
