// A cuFFT that sums each bin directly, in double precision.
#include "threads.h"

#include <complex>
#include <cufft.h>
#include <vector>

namespace {

struct Plan {
    long long points, batch;
};

std::vector<Plan> plans;

template <typename Real, typename Bin>
cufftResult transform(Plan plan, const Real *frames, Bin *bins) {
    emulated::enqueue([=] {
        const long long n = plan.points, half = n / 2 + 1;
        std::vector<std::complex<double>> roots(n);
        for (long long j = 0; j < n; j++)
            roots[j] = std::polar(1.0, -2 * M_PI * double(j) / double(n));
        for (long long i = 0; i < plan.batch * half; i++) {
            const Real *frame = frames + i / half * n;
            const long long k = i % half;
            std::complex<double> sum = 0;
            for (long long j = 0, root = 0; j < n; j++, root += root + k < n ? k : k - n)
                sum += double(frame[j]) * roots[root];
            bins[i] = {Real(sum.real()), Real(sum.imag())};
        }
    });
    return CUFFT_SUCCESS;
}

} // namespace

cufftResult cufftGetVersion(int *version) {
    *version = 0;
    return CUFFT_SUCCESS;
}

cufftResult cufftCreate(cufftHandle *plan) {
    *plan = int(plans.size());
    plans.emplace_back();
    return CUFFT_SUCCESS;
}

cufftResult cufftMakePlanMany64(cufftHandle plan, int, long long *points, long long *, long long,
                                long long, long long *, long long, long long, cufftType,
                                long long batch, size_t *) {
    plans[plan] = {*points, batch};
    return CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle, cudaStream_t) { return CUFFT_SUCCESS; }
cufftResult cufftDestroy(cufftHandle) { return CUFFT_SUCCESS; }
cufftResult cufftExecR2C(cufftHandle plan, float *frames, cufftComplex *bins) {
    return transform(plans[plan], frames, bins);
}
cufftResult cufftExecD2Z(cufftHandle plan, double *frames, cufftDoubleComplex *bins) {
    return transform(plans[plan], frames, bins);
}
