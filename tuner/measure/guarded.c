#include "tuner/measure/guarded.h"

#include <string.h>

enum { SLACK = 4096, MOST_SPARES = 16, MOST_SPARE_PAGES = 4 };

/* Small mappings that were freed, oldest first. The driver makes mappings one at a time for the
 * whole host, and a small problem needs dozens. */
static guarded spares[MOST_SPARES];
static int spare_count;

static guarded take_spare(int place) {
    const guarded taken = spares[place];
    memmove(spares + place, spares + place + 1, (size_t)(--spare_count - place) * sizeof taken);
    return taken;
}

static bool map_pages(const CUmemAllocationProp *properties, guarded *memory, error *error) {
    const CUmemAccessDesc access = {properties->location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle pages;
    if (!CU(error, cuMemCreate, &pages, memory->bytes, properties, 0)) return false;
    memory->mapped = CU(error, cuMemMap, memory->start, memory->bytes, 0, pages, 0);
    /* The mapping keeps the pages from here on. */
    return CU(error, cuMemRelease, pages) && memory->mapped &&
           CU(error, cuMemSetAccess, memory->start, memory->bytes, &access, 1);
}

bool guarded_create(const device *device, size_t bytes, placement placement, guarded *memory,
                    error *error) {
    const CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, device->ordinal}};
    CUdeviceptr reserved;
    *memory = (guarded){0};
    if (!CU(error, cuMemGetAllocationGranularity, &memory->page_bytes, &properties,
            CU_MEM_ALLOC_GRANULARITY_MINIMUM))
        return false;
    memory->bytes = round_up(bytes + (placement == IN_MIDDLE ? 2 * SLACK : 0), memory->page_bytes);
    for (int i = 0; i < spare_count; i++) {
        if (spares[i].bytes != memory->bytes) continue;
        *memory = take_spare(i);
        return true;
    }
    if (!CU(error, cuMemAddressReserve, &reserved, memory->bytes + 2 * memory->page_bytes, 0, 0, 0))
        return false;
    memory->start = reserved + memory->page_bytes;
    memory->usable = map_pages(&properties, memory, error);
    return memory->usable;
}

/* These fail only when the context is gone. */
static void unmap(guarded memory) {
    if (memory.mapped) driver.cuMemUnmap(memory.start, memory.bytes);
    if (memory.start)
        driver.cuMemAddressFree(memory.start - memory.page_bytes,
                                memory.bytes + 2 * memory.page_bytes);
}

void guarded_free(guarded *memory) {
    if (memory->usable && memory->bytes <= MOST_SPARE_PAGES * memory->page_bytes) {
        if (spare_count == MOST_SPARES) unmap(take_spare(0));
        spares[spare_count++] = *memory;
    } else {
        unmap(*memory);
    }
    *memory = (guarded){0};
}

CUdeviceptr guarded_place(const guarded *memory, size_t bytes, size_t alignment,
                          placement placement) {
    if (placement == AT_END) return memory->start + memory->bytes - round_up(bytes, alignment);
    return memory->start + (placement == IN_MIDDLE ? SLACK : 0);
}
