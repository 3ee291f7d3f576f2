/* Picks the point with the greatest expected improvement under a Gaussian process that is fitted
 * to a family's trials. docs/search.md gives the method. */
#pragma once

#include "tuner/search/family.h"

typedef struct model model;

/* `family` must outlive it. */
model *model_create(family_search *family);
void model_free(model *model);

/* False if it has no opinion yet, or knows no untried point. */
bool model_pick(model *model, point *point);
