#include "tests/unit/suites.h"

#include "tuner/base/gpu.h"
#include "tuner/codegen/compiler.h"
#include "tuner/measure/stopwatch.h"
#include "tuner/space/npy.h"

#include <math.h>

TEST(resources_are_read_for_each_kernel) {
    json_t *kernels = compiler_read_resources(
        "ptxas info    : Compiling entry function 'first' for 'sm_90a'\n"
        "    24 bytes stack frame, 20 bytes spill stores, 16 bytes spill loads\n"
        "ptxas info    : Used 255 registers, used 1 barriers\n"
        "ptxas info    : Compiling entry function '_Z6secondv' for 'sm_90a'\n"
        "ptxas info    : Used 32 registers, used 1 barriers, 4096 bytes smem\n");
    const json_t *first = json_object_get(kernels, "first"),
                 *second = json_object_get(kernels, "_Z6secondv");
    assert_int_equal(get_integer(first, "registers"), 255);
    assert_int_equal(get_integer(first, "spill_bytes"), 20);
    assert_int_equal(get_integer(first, "shared_bytes"), 0);
    assert_int_equal(get_integer(second, "shared_bytes"), 4096);
    json_decref(kernels);
}

TEST(occupancy_follows_the_scarcest_resource) {
    gpu gpu;
    error error;
    assert_true(gpu_assume("sm_90a", &gpu, &error));
    assert_int_equal(
        gpu_resident_blocks(&gpu, &(block_needs){256, 32, 0, 0, -1}, (int[OCCUPANCY_LIMITS]){0}),
        8);
    assert_int_equal(
        gpu_resident_blocks(&gpu, &(block_needs){256, 128, 0, 0, -1}, (int[OCCUPANCY_LIMITS]){0}),
        2);
    assert_int_equal(
        gpu_resident_blocks(&gpu, &(block_needs){256, 129, 0, 0, -1}, (int[OCCUPANCY_LIMITS]){0}),
        1);
    assert_int_equal(
        gpu_resident_blocks(&gpu, &(block_needs){288, 200, 0, 0, -1}, (int[OCCUPANCY_LIMITS]){0}),
        0);
    assert_int_equal(gpu_resident_blocks(&gpu, &(block_needs){128, 32, 113 << 10, 0, -1},
                                         (int[OCCUPANCY_LIMITS]){0}),
                     2);
    assert_int_equal(gpu_resident_blocks(&gpu, &(block_needs){128, 32, 114 << 10, 0, -1},
                                         (int[OCCUPANCY_LIMITS]){0}),
                     1);
}

TEST(a_summary_ignores_an_outlier) {
    const summary summary = summarise((double[]){10.1, 9.9, 500, 10, 10.2}, 5);
    assert_true(summary.median == 10.1 && fabs(summary.interval - 0.163) < 0.001);
}

static bool parse_npy(const char *header, size_t data_bytes, npy_array *array, error *error) {
    text file = {0};
    text_add(&file, "\x93NUMPY\x01%c%c%c%s", 1, (int)strlen(header), 1, header);
    file.data[7] = file.data[9] = 0;
    text_extend(&file, data_bytes);
    const bool ok = npy_parse(file.data, file.length, array, error);
    text_free(&file);
    return ok;
}

TEST(npy_headers_are_checked) {
    static const char *const cases[][2] = {
        {"{'descr': '>f4', 'fortran_order': False, 'shape': (2,), }", "little-endian"},
        {"{'descr': '<c8', 'fortran_order': False, 'shape': (2,), }", "not supported"},
        {"{'descr': '<f4', 'fortran_order': True, 'shape': (2, 3), }", "Fortran"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (7,), }", "cut short"},
        {"{'descr': '<f4', 'shape': (4294967296, 4294967296), }", "damaged"},
        {"{'descr': '<f4', 'shape': (2", "damaged"},
        {"{'descr': '<f4'}", "no shape"},
        {"{'descr", "not supported"}};
    npy_array array;
    error error;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_false(parse_npy(cases[i][0], 24, &array, &error));
        assert_contains(error.message, cases[i][1]);
    }
    assert_true(parse_npy("{'descr': '<f2', 'fortran_order': False, 'shape': (3, 4), }", 24, &array,
                          &error));
    assert_true(array.type == TUNE_F16 && array.count == 12);
}

int test_tools(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(resources_are_read_for_each_kernel),
                                       cmocka_unit_test(occupancy_follows_the_scarcest_resource),
                                       cmocka_unit_test(a_summary_ignores_an_outlier),
                                       cmocka_unit_test(npy_headers_are_checked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
