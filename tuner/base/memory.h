/* Allocation, growing arrays and a text builder. The command cannot go on without host memory,
 * so these end it with a message and never return NULL. libtune does not use them. */
#pragma once

#include "runtime/base/error.h"

#include <stdlib.h>
#include <string.h>

#define NEVER_NULL __attribute__((returns_nonnull))

/* Zero-filled. */
void *allocate(size_t count, size_t size) NEVER_NULL;
void *reallocate(void *memory, size_t count, size_t size) NEVER_NULL;
void *duplicate(const void *data, size_t bytes) NEVER_NULL;
char *duplicate_text(const char *text) NEVER_NULL;
char *in_hex(const void *data, size_t bytes) NEVER_NULL;
char *formatted(const char *format, ...) PRINTF_LIKE(1) NEVER_NULL;

/* A local pointer or LIST that is declared `auto_free` is freed when its scope ends. Other types
 * have a name that does the same, such as auto_text, and Jansson's json_auto_t. */
#define AT_SCOPE_END(function) __attribute__((cleanup(function)))
#define auto_free AT_SCOPE_END(free_at)
static inline void free_at(void *variable) { free(*(void **)variable); }

/* Loops over the pieces of a text, cut at each of the separators. They last until the loop ends. */
#define FOR_PIECES(piece, whole, separators)                                                       \
    for (char *piece##_copy auto_free = duplicate_text(whole), *piece##_rest = piece##_copy,       \
                            *(piece);                                                              \
         ((piece) = strsep(&piece##_rest, separators));)

/* A growing array. Start from zero, and free `items`. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        int count;                                                                                 \
    }

void *list_with_room(void *items, int count, size_t size) NEVER_NULL;

#define LIST_ADD(list, ...)                                                                        \
    do {                                                                                           \
        (list).items =                                                                             \
            list_with_room((list).items, (list).count, sizeof(__typeof__(*(list).items)));         \
        (list).items[(list).count] = (__VA_ARGS__);                                                \
        (list).count++;                                                                            \
    } while (0)

/* Bytes that grow, always followed by a zero once anything was added. Start from zero. */
typedef struct text {
    char *data;
    size_t length, capacity;
} text;

/* Adds `bytes` of room, and returns where it starts. */
char *text_extend(text *text, size_t bytes) NEVER_NULL;
void text_add_bytes(text *text, const void *data, size_t bytes);
void text_add(text *text, const char *format, ...) PRINTF_LIKE(2);

/* Hands the data to the caller, who frees it. */
char *text_take(text *text) NEVER_NULL;
void text_free(text *text);
#define auto_text AT_SCOPE_END(text_free) text

static inline int min_int(int a, int b) { return a < b ? a : b; }
static inline int max_int(int a, int b) { return a > b ? a : b; }
static inline size_t round_up(size_t value, size_t unit) {
    return (value + unit - 1) / unit * unit;
}
