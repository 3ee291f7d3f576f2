/* What a job takes from earlier runs, and what it leaves for later ones. */
#ifndef TUNER_RUN_HISTORY_H
#define TUNER_RUN_HISTORY_H

#include "tuner/run/job.h"

/* Takes over the stored trials whose fingerprints still match, so that none is repeated. */
bool history_resume(job *job, error *error);

/* Has the search start from the winners of the nearest problems, stored or shipped. A line of
 * db/priors.tsv is a GPU, a problem and a configuration, with tabs between. */
bool history_add_hints(database *db, const char *more, const instance *instance, search *search,
                       error *error);

/* A winner_visitor that adds to a `text` a line like those of db/priors.tsv, and of `more`. */
bool history_write_prior(void *out, const winner_row *winner);

/* Commits the trials that are done and not yet saved. */
bool history_save_trials(job *job, error *error);

/* Commits them with the winner, provided that `rival` still holds its place (see winners_store). */
bool history_save_winner(job *job, const winner_row *winner, const char *rival, bool *stored,
                         error *error);

#endif
