// An energy counter that advances every 10 ms. The emulated board draws 100 W, and one more for
// each byte of dynamic shared memory in the last launch.
#include <atomic>
#include <chrono>
#include <cstdlib>

extern "C" {

extern std::atomic<unsigned> emulated_shared_bytes;

int nvmlInit_v2() { return 0; }
const char *nvmlErrorString(int) { return "Not Supported"; }

int nvmlDeviceGetHandleByUUID(const char *, void **gpu) {
    *gpu = &emulated_shared_bytes;
    return 0;
}

int nvmlDeviceGetTotalEnergyConsumption(void *, unsigned long long *millijoules) {
    using namespace std::chrono;
    static unsigned long long total, steps_before;
    const unsigned long long steps = steady_clock::now().time_since_epoch() / milliseconds(10);
    total += (steps - steps_before) * 10 * (100 + emulated_shared_bytes);
    steps_before = steps;
    *millijoules = total;
    return getenv("EMULATED_WITHOUT_METER") ? 3 : 0;
}
}
