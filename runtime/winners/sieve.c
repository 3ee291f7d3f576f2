#include "runtime/winners/sieve.h"

#include "db/winners.h"

#include <stdlib.h>

/* Sizes come first among an operation's fields, and those past this many are not compared. */
enum { MESH_FIELDS = 8 };

typedef struct mesh {
    const operation *operation;
    int64_t low[MESH_FIELDS], high[MESH_FIELDS];
} mesh;

static mesh mesh_of(const problem *problem) {
    mesh made = {.operation = problem->operation};
    for (int i = 0; i < MESH_FIELDS && i < problem->count; i++) {
        if (problem->fields[i].role != FIELD_SIZE) continue;
        made.low[i] = problem->fields[i].low;
        made.high[i] = problem->fields[i].high;
    }
    return made;
}

bool sieve_read(database *db, void *context, error *error) {
    sieve *sieve = context;
    auto_cursor winners = winners_select(db, (winner_filter){0}, error);
    sieve->count = 0;
    for (winner_row winner; winners_next(&winners, &winner);) {
        const size_t count = sieve->count;
        problem tuned;
        struct error unreadable;
        if (!problem_parse(&tuned, winner.problem, &unreadable) || !tuned.operation) continue;
        if ((count & (count - 1)) == 0) {
            mesh *grown = reallocarray(sieve->meshes, 2 * count + 1, sizeof *grown);
            if (!grown) return fail_memory(error);
            sieve->meshes = grown;
        }
        sieve->meshes[sieve->count++] = mesh_of(&tuned);
    }
    return winners.ok;
}

static bool holds(const mesh *outer, const mesh *inner) {
    for (int i = 0; i < MESH_FIELDS; i++)
        if (inner->low[i] < outer->low[i] || inner->high[i] > outer->high[i]) return false;
    return outer->operation == inner->operation;
}

bool sieve_passes(const sieve *sieve, const problem *wanted) {
    const mesh sizes = mesh_of(wanted);
    for (size_t i = 0; i < sieve->count; i++)
        if (holds(&sieve->meshes[i], &sizes)) return true;
    return false;
}
