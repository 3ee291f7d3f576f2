/* Configurations as text: "family=simt,tile_m=128,tile_n=64". */
#pragma once

#include "tuner/space/space.h"

/* The caller frees it. */
char *config_format(const family *family, const point *point);

/* Confines the instance to candidates with the values that `text` names, if it is not NULL.
 * Families without such a parameter or value are left out; it is an error if that leaves none.
 * Preferences that would leave a family no candidate give way. */
bool config_fix(instance *instance, const char *text, error *error);

/* The point with exactly these values, if the instance has one; it may not be valid. The family
 * may go unnamed if there is only one. */
bool config_find(const instance *instance, const char *text, point *point);

/* The point of the named family that comes closest, for a configuration from another problem or
 * another version of the space. False if the family does not apply. */
bool config_approach(const instance *instance, const char *text, point *point);

/* As an object, with numbers and booleans where the text spells one. */
json_t *config_to_json(const char *text);
