#include "tuner/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *memory) {
    if (memory) return memory;
    fputs("tune: out of host memory\n", stderr);
    _Exit(1);
}

void *allocate(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *reallocate(void *memory, size_t count, size_t size) {
    return checked(reallocarray(memory, count ? count : 1, size));
}

void *duplicate(const void *data, size_t bytes) {
    void *copy = allocate(bytes, 1);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *duplicate_text(const char *text) { return checked(strdup(text)); }

static char *formatted_list(const char *format, va_list arguments) {
    char *result;
    return checked(vasprintf(&result, format, arguments) < 0 ? NULL : result);
}

char *in_hex(const void *data, size_t bytes) {
    char *digits = allocate(2 * bytes + 1, 1);
    for (size_t i = 0; i < 2 * bytes; i++)
        digits[i] =
            "0123456789abcdef"[((const unsigned char *)data)[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return digits;
}

char *formatted(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *result = formatted_list(format, arguments);
    va_end(arguments);
    return result;
}

/* Growing at each power of two leaves room without a stored capacity, also after removals. */
void *list_with_room(void *items, int count, size_t size) {
    if (items && (count & (count - 1))) return items;
    return reallocate(items, 2 * (size_t)count, size);
}

char *text_extend(text *text, size_t bytes) {
    if (!text->data || text->length + bytes >= text->capacity) {
        text->capacity = text->length + text->length / 2 + bytes + 64;
        text->data = reallocate(text->data, text->capacity, 1);
    }
    text->length += bytes;
    text->data[text->length] = '\0';
    return text->data + text->length - bytes;
}

void text_add_bytes(text *text, const void *data, size_t bytes) {
    char *room = text_extend(text, bytes);
    if (bytes) memcpy(room, data, bytes);
}

void text_add(text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *piece = formatted_list(format, arguments);
    va_end(arguments);
    text_add_bytes(text, piece, strlen(piece));
    free(piece);
}

char *text_take(text *text) {
    char *data = text->data ? text->data : duplicate_text("");
    *text = (struct text){0};
    return data;
}

void text_free(text *text) {
    free(text->data);
    *text = (struct text){0};
}
