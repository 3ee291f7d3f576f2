/* Priors: the winners of other problems, stored or shipped, with which a search starts. A line of
 * db/priors.tsv is a GPU, a problem and a configuration, with tabs between. */
#pragma once

#include "db/winners.h"
#include "tuner/search/search.h"
#include "tuner/space/space.h"

/* Gives the search the winners of the nearest problems. `more` is further lines, or NULL. */
bool priors_hint(database *db, const char *more, const instance *instance, search *search,
                 error *error);

void priors_write_line(text *out, const winner_row *winner);
