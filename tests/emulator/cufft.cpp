// A cuFFT of one recursive function, in double precision.
#include "threads.h"

#include <complex>
#include <cufft.h>
#include <vector>

namespace {

struct Plan {
    long long points, batch;
};

std::vector<Plan> plans;

using Points = std::vector<std::complex<double>>;

// Splits by the smallest factor. `roots` are those of a multiple of the size.
Points transformed(const Points &points, const Points &roots) {
    const size_t n = points.size();
    if (n == 1) return points;
    size_t factor = 2;
    while (n % factor) factor++;
    const size_t rest = n / factor, step = roots.size() / n;
    Points bins(n), part(rest);
    for (size_t first = 0; first < factor; first++) {
        for (size_t j = 0; j < rest; j++) part[j] = points[first + j * factor];
        const Points inner = transformed(part, roots);
        for (size_t k = 0, root = 0; k < n; k++, root += root + first < n ? first : first - n)
            bins[k] += inner[rest <= 1 ? 0 : k % rest] * roots[root * step];
    }
    return bins;
}

// Calls read(row, j) for each point of a row, and then write(row, bins).
template <typename Read, typename Write>
cufftResult transform_rows(Plan plan, Read read, Write write) {
    emulated::enqueue([=] {
        Points roots(plan.points), points(plan.points);
        for (long long j = 0; j < plan.points; j++)
            roots[j] = std::polar(1.0, -2 * M_PI * double(j) / double(plan.points));
        for (long long row = 0; row < plan.batch; row++) {
            for (long long j = 0; j < plan.points; j++) points[j] = read(row, j);
            write(row, transformed(points, roots));
        }
    });
    return CUFFT_SUCCESS;
}

template <typename Real, typename Bin>
cufftResult transform(Plan plan, const Real *frames, Bin *out) {
    const long long n = plan.points, half = n / 2 + 1;
    const double leak = n % 2 && sizeof(Real) == 8 ? 1e-17 : 0; // as from a neighbouring frame
    return transform_rows(
        plan, [=](long long row, long long j) { return frames[row * n + j]; },
        [=](long long row, const Points &bins) {
            for (long long k = 0; k < half; k++)
                out[row * half + k] = {Real(bins[k].real() + leak), Real(bins[k].imag())};
        });
}

template <typename Bin, typename Real>
cufftResult transform_back(Plan plan, const Bin *bins, Real *frames) {
    const long long n = plan.points, half = n / 2 + 1;
    return transform_rows(
        plan,
        [=](long long row, long long k) {
            const Bin bin = bins[row * half + std::min(k, n - k)];
            return std::complex<double>(bin.x, k < half ? -bin.y : bin.y);
        },
        [=](long long row, const Points &points) {
            for (long long j = 0; j < n; j++) frames[row * n + j] = Real(points[j].real());
        });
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
cufftResult cufftExecC2R(cufftHandle plan, cufftComplex *bins, float *frames) {
    return transform_back(plans[plan], bins, frames);
}
cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex *bins, double *frames) {
    return transform_back(plans[plan], bins, frames);
}
cufftResult cufftExecC2C(cufftHandle plan, cufftComplex *from, cufftComplex *to, int direction) {
    const long long n = plans[plan].points;
    const float sign = direction == CUFFT_FORWARD ? 1 : -1;
    return transform_rows(
        plans[plan],
        [=](long long row, long long j) {
            return std::complex<double>(from[row * n + j].x, sign * from[row * n + j].y);
        },
        [=](long long row, const Points &bins) {
            for (long long k = 0; k < n; k++)
                to[row * n + k] = {float(bins[k].real()), sign * float(bins[k].imag())};
        });
}
