/* Priors: the winners of other problems, stored or shipped, with which a search starts. A line of
 * db/priors.tsv is a GPU, a problem and a configuration, with tabs between. */
#ifndef TUNER_RUN_PRIORS_H
#define TUNER_RUN_PRIORS_H

#include "db/winners.h"
#include "tuner/search/search.h"
#include "tuner/space/space.h"

/* Gives the search the winners of the nearest problems. `more` is further lines, or NULL. */
bool priors_hint(database *db, const char *more, const instance *instance, search *search,
                 error *error);

/* A winner_visitor that adds the winner's line to a `text`. */
bool priors_write_line(void *out, const winner_row *winner);

#endif
