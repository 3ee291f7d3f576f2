/* What a job takes from earlier runs, and what it leaves for later ones. */
#pragma once

#include "db/energies.h"
#include "tuner/run/job.h"

/* The row for a kernel that was measured under the job's conditions. */
energy_row history_energy(const job *job, const digest *fingerprint, double joules,
                          double interval_j);

/* If the settings ask for it, gives a new job the stored trials whose fingerprints still match, so
 * that none is repeated. A failure is left in the job. */
void history_resume(job *job);

/* Commits the trials that are done and not yet saved. */
bool history_save_trials(job *job, error *error);

/* Commits them with the winner, provided that `rival` still holds its place (see winners_store). */
bool history_save_winner(job *job, const winner_row *winner, const char *rival, bool *stored,
                         error *error);
