#include "runtime/plan/tensor_map.h"

#include <string.h>

enum { REMEMBERED = 32 };

/* Most launches repeat a recent one, so each thread keeps its last maps. The address is part of
 * what must match, since the driver's encoding may depend on it. */
typedef struct remembered {
    tensor_layout layout;
    CUdeviceptr base;
    unsigned char map[sizeof(CUtensorMap)];
} remembered;

bool tensor_map_encode(const tensor_layout *layout, CUdeviceptr base, CUtensorMap *map,
                       error *error) {
    static const CUtensorMapDataType types[] = {
        CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
        CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64,
        CU_TENSOR_MAP_DATA_TYPE_TFLOAT32};
    static const CUtensorMapSwizzle swizzles[] = {
        CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B,
        CU_TENSOR_MAP_SWIZZLE_128B};
    static const CUtensorMapL2promotion fetches[] = {
        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_L2_PROMOTION_L2_64B,
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B};
    static _Thread_local remembered recent[REMEMBERED];
    remembered *slot =
        &recent[((base ^ layout->box[1]) * 0x9e3779b97f4a7c15ULL >> 32) % REMEMBERED];
    if (slot->base == base && memcmp(&slot->layout, layout, sizeof *layout) == 0) {
        memcpy(map, slot->map, sizeof *map);
        return true;
    }
    if (!CU(error, cuTensorMapEncodeTiled, map, types[layout->element], (cuuint32_t)layout->rank,
            (void *)(uintptr_t)base, layout->extent, layout->stride, layout->box, layout->step,
            CU_TENSOR_MAP_INTERLEAVE_NONE, swizzles[layout->swizzle], fetches[layout->l2_fetch],
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE))
        return false;
    slot->layout = *layout;
    slot->base = base;
    memcpy(slot->map, map, sizeof *map);
    return true;
}
