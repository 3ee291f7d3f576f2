// Overlap-save with transforms too long for one block. Each is seen as a matrix with rows of SIZE points, which lies in the
// workspace. `spread` transforms its columns, a thread for each, and turns every point by its twiddle. `conv1d` transforms
// each row, multiplies by the response, and transforms back. `collect` undoes `spread`. The spectrum's order is never needed.
//
// A column has OUTER points. If that makes too few rows, `split` and `join` do the same again to each, with columns of INNER.
// The filters go through the same steps, as the first transforms in the workspace.
#include "convolve.cuh"

constexpr int OUTER = @(outer), INNER = @(inner), LENGTH = OUTER * INNER * SIZE, ROWS = LENGTH / SIZE, COLUMN_THREADS = @(column_threads);
typedef Stretch<LENGTH> Long;

//% define_dft(outer)
//% if inner > 1 then define_dft(inner) end
// A column of a matrix of RADIX rows, each of WIDTH points. The DFT is symmetric, so the way back is the same steps in reverse.
template <int RADIX, int WIDTH> struct Column {
    unsigned matrix, place;
    Complex points[RADIX];

    INLINE Column() : matrix(blockIdx.x / (WIDTH / COLUMN_THREADS)), place(blockIdx.x % (WIDTH / COLUMN_THREADS) * COLUMN_THREADS + threadIdx.x) {}

    template <typename Work> INLINE void each(Work work) {
#pragma unroll
        for (int r = 0; r < RADIX; r++) work(points[r], r * WIDTH + place);
    }

    INLINE void read(const Complex *matrices) { each([&](Complex &point, int i) { point = matrices[(long long)matrix * (RADIX * WIDTH) + i]; }); }
    INLINE void write(Complex *matrices) { each([&](Complex &point, int i) { matrices[(long long)matrix * (RADIX * WIDTH) + i] = point; }); }

    // The angle is exact, since the length is a power of two up to 2^24.
    INLINE Complex root(int power) const {
        Complex value;
        sincospif(float(place * power) * (-2.0f / (RADIX * WIDTH)), &value.y, &value.x);
        return value;
    }

    INLINE void twiddle() {
#pragma unroll
        for (int r = 1; r < RADIX; r++) points[r] = points[r] * (r < 8 || r % 8 == 0 ? root(r) : root(r % 8) * root(r - r % 8));
    }
};

extern "C" __global__ void __launch_bounds__(COLUMN_THREADS) spread(PROBLEM_PARAMETERS, const Complex *, Complex *matrices) {
    const Problem problem = PROBLEM;
    Column<OUTER, LENGTH / OUTER> column;
    await_previous_kernel();
    if (column.matrix < COUT) {
        column.each([&](Complex &point, int i) { point = Long::filter(problem, column.matrix, i); });
    } else {
        const Long stretch(problem, column.matrix - COUT, @(per_row));
        column.each([&](Complex &point, int i) { point = stretch.read(i); });
    }
    dft(column.points);
    column.twiddle();
    column.write(matrices);
}

//% if inner > 1 then
extern "C" __global__ void __launch_bounds__(COLUMN_THREADS) split(PROBLEM_PARAMETERS, const Complex *, Complex *matrices) {
    Column<INNER, SIZE> column;
    await_previous_kernel();
    column.read(matrices);
    dft(column.points);
    column.twiddle();
    column.write(matrices);
}

extern "C" __global__ void __launch_bounds__(COLUMN_THREADS) join(PROBLEM_PARAMETERS, const Complex *, Complex *matrices) {
    Column<INNER, SIZE> column;
    await_previous_kernel();
    column.read(matrices + (long long)COUT * LENGTH);
    column.twiddle();
    dft(column.points);
    column.write(matrices + (long long)COUT * LENGTH);
}

//% end
// Transforms a row in place, with whatever `then` does to it.
template <typename Then> INLINE void transform_row(Complex *row, const Complex *table, Then then) {
    Complex points[POINTS];
    await_previous_kernel();
#pragma unroll
    for (int i = 0; i < POINTS; i++) points[i] = row[threadIdx.x + i * THREADS];
    transform(points, table);
    then(points);
#pragma unroll
    for (int i = 0; i < POINTS; i++) row[threadIdx.x + i * THREADS] = points[i];
}

extern "C" __global__ void __launch_bounds__(THREADS) respond(PROBLEM_PARAMETERS, const Complex *table, Complex *matrices) {
    transform_row(matrices + (long long)blockIdx.x * SIZE, table, [](Complex (&)[POINTS]) {});
}

extern "C" __global__ void __launch_bounds__(THREADS, @(resident)) conv1d(PROBLEM_PARAMETERS, const Complex *table, Complex *matrices) {
    const unsigned channel = blockIdx.x / ROWS / unsigned(@(per_row)) % COUT;
    const Complex *const response = matrices + (long long)channel * LENGTH + blockIdx.x % ROWS * SIZE;
    transform_row(matrices + (long long)COUT * LENGTH + (long long)blockIdx.x * SIZE, table, [&](Complex (&points)[POINTS]) { correlate(points, response, table); });
}

extern "C" __global__ void __launch_bounds__(COLUMN_THREADS) collect(PROBLEM_PARAMETERS, const Complex *, Complex *matrices) {
    const Problem problem = PROBLEM;
    Column<OUTER, LENGTH / OUTER> column;
    const Long stretch(problem, column.matrix, @(per_row));
    await_previous_kernel();
    column.read(matrices + (long long)COUT * LENGTH);
    column.twiddle();
    dft(column.points);
    column.each([&](Complex &point, int i) { if (i < Long::KEPT) stretch.write(i, point); });
}
