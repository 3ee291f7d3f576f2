#include "tuner/search/point_set.h"

#include <string.h>
#include <xxhash.h>

/* The slot that holds the point, or the empty one where it belongs. */
static int *slot_of(const point_set *set, const point *point) {
    for (size_t i = XXH3_64bits(point, sizeof *point);; i++) {
        int *slot = &set->slots[i & (set->slot_count - 1)];
        if (!*slot || memcmp(&set->points.items[*slot - 1], point, sizeof *point) == 0) return slot;
    }
}

int point_set_find(const point_set *set, const point *point) {
    return set->slots ? *slot_of(set, point) - 1 : -1;
}

int point_set_add(point_set *set, const point *point) {
    if (2 * (size_t)set->points.count >= set->slot_count) {
        free(set->slots);
        set->slot_count = set->slot_count ? 4 * set->slot_count : 256;
        set->slots = allocate(set->slot_count, sizeof *set->slots);
        for (int i = 0; i < set->points.count; i++) *slot_of(set, &set->points.items[i]) = i + 1;
    }
    int *slot = slot_of(set, point);
    if (!*slot) {
        LIST_ADD(set->points, *point);
        *slot = set->points.count;
    }
    return *slot - 1;
}

void point_set_free(point_set *set) {
    free(set->points.items);
    free(set->slots);
    *set = (point_set){0};
}
