#include "tuner/space/npy.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_HEADER = 4096 };

/* What follows a key in the header, which is a Python dictionary; "" if it is missing. */
static const char *value_of(const char *header, const char *key) {
    const char *found = strstr(header, key);
    if (!found) return "";
    found += strlen(key);
    return found + strspn(found, "'\": ");
}

static bool read_type(const char *description, tune_dtype *type, error *error) {
    char code[8] = "";
    const size_t length = strcspn(description, "'\"");
    if (length == 3) memcpy(code, description + 1, 2);
    if (strcmp(code, "b1") == 0) code[0] = 'u';
    int index = TYPE_COUNT - 1;
    while (index >= 0 && (!types[index].numpy || strcmp(types[index].numpy, code) != 0)) index--;
    if (index < 0 || !strchr("<|=", *description))
        return refuse(error,
                      "the element type \"%.*s\" is not supported; save little-endian "
                      "floats or integers",
                      (int)(length < 16 ? length : 16), description);
    *type = (tune_dtype)index;
    return true;
}

static bool read_count(const char *header, int64_t *count, error *error) {
    const char *next = value_of(header, "shape");
    int long_axes = 0;
    *count = 1;
    if (*next++ != '(') return refuse(error, "the header has no shape");
    for (char *end; *(next += strspn(next, ", L")) != ')'; next = end) {
        const int64_t extent = strtoll(next, &end, 10);
        if (end == next || extent < 0 || __builtin_mul_overflow(*count, extent, count))
            return refuse(error, "the header's shape is damaged");
        long_axes += extent > 1;
    }
    return long_axes < 2 || *value_of(header, "fortran_order") != 'T' ||
           refuse(error, "the array is in Fortran order; save numpy.ascontiguousarray of it");
}

bool npy_parse(const void *bytes, size_t length, npy_array *array, error *error) {
    const unsigned char *start = bytes;
    if (length < 12 || memcmp(start, "\x93NUMPY", 6) != 0 || start[6] < 1 || start[6] > 3)
        return refuse(error, "not a .npy file");
    const size_t prefix = start[6] == 1 ? 10 : 12;
    size_t header_bytes = 0;
    for (size_t i = prefix - 1; i >= 8; i--) header_bytes = 256 * header_bytes + start[i];
    if (header_bytes >= MAX_HEADER || header_bytes > length - prefix)
        return refuse(error, "the header is damaged");
    char header[MAX_HEADER] = "";
    memcpy(header, start + prefix, header_bytes);
    if (!read_type(value_of(header, "descr"), &array->type, error) ||
        !read_count(header, &array->count, error))
        return false;
    array->data = start + prefix + header_bytes;
    return (uint64_t)array->count <= (length - prefix - header_bytes) / type_bytes(array->type) ||
           refuse(error, "the file is cut short");
}
