/* Chooses what to tune for a program, and gives each problem its share of the budget.
 *
 * A problem's room is what a perfect kernel would save: its calls times their time above the floor.
 * Sizes that varied become ranges, but only in the bands that were seen. */
#pragma once

#include "tuner/program/profile.h"
#include "tuner/run/session.h"

/* The requests of one operation come together, and the most room first. With `dynamic`, sizes that
 * did not vary get ranges too, which come first, and a range reaches past its band. The budget is
 * for the verdicts as well. */
bool agenda_make(const profile *profile, database *db, const gpu_model *gpu, double budget_s,
                 bool dynamic, request_list *requests, error *error);

/* About how long the verdicts on a request's winner will take. */
double agenda_verdicts_s(const profile *profile, const request *request);
