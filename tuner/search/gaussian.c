#include "tuner/search/gaussian.h"

#include <math.h>
#include <string.h>

#define WEIGHT_SPREAD 1.5 /* the prior's standard deviation for a log weight */
#define USUAL_LOG_NOISE (-3.0)
#define LEAST_NOISE 1e-3 /* keeps the covariance well conditioned in single precision */
#define STEP 0.25

enum { SIGNAL = MAX_FEATURES, NOISE, PARAMETERS };

void gaussian_reset(gaussian *process) {
    for (int f = 0; f < process->feature_count; f++)
        process->log_weights[f] = process->features[f].usual;
    process->log_signal = 0;
    process->log_noise = USUAL_LOG_NOISE;
}

static const float *column(const samples *samples, int feature) {
    return samples->values + (size_t)feature * (size_t)samples->count;
}

/* Adds one feature's part of the squared distances from `from` to the first `count` of `to`. */
static void add_separation(const gaussian *process, int f, float from, const float *restrict to,
                           int count, float *restrict sums) {
    const float weight = (float)exp(process->log_weights[f]);
    if (process->features[f].nominal) {
        for (int j = 0; j < count; j++) sums[j] += to[j] != from ? weight : 0;
    } else {
        for (int j = 0; j < count; j++) sums[j] += weight * (to[j] - from) * (to[j] - from);
    }
}

/* The distances, times the square root of 3, from known sample i to the first `count` of `to`. */
static void distances(const gaussian *process, const samples *known, int i, const samples *to,
                      int count, float *out) {
    memset(out, 0, (size_t)count * sizeof *out);
    for (int f = 0; f < process->feature_count; f++)
        add_separation(process, f, column(known, f)[i], column(to, f), count, out);
    for (int j = 0; j < count; j++) out[j] = sqrtf(3 * out[j]);
}

static double dot(const double *a, const double *b, int count) {
    double sums[4] = {0};
    int i = 0;
    for (; i + 4 <= count; i += 4)
        for (int lane = 0; lane < 4; lane++) sums[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++) sums[0] += a[i] * b[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

/* A square matrix, by rows. */
typedef struct matrix {
    int size;
    double *cells;
} matrix;

static double *row(matrix matrix, int i) { return matrix.cells + (size_t)i * (size_t)matrix.size; }

static matrix matrix_create(int size) {
    return (matrix){size, allocate((size_t)size * (size_t)size, sizeof(double))};
}

/* The lower Cholesky factor of the covariance of the first `count` samples. */
static matrix factorise(const gaussian *process, const samples *known, int count) {
    const matrix lower = matrix_create(count);
    const double signal = exp(process->log_signal), noise = exp(process->log_noise) + LEAST_NOISE;
    float *apart = allocate((size_t)count, sizeof *apart);
    for (int i = 0; i < count; i++) {
        double *ours = row(lower, i);
        distances(process, known, i, known, i, apart);
        for (int j = 0; j < i; j++) {
            const double covariance = signal * (1 + apart[j]) * expf(-apart[j]);
            ours[j] = (covariance - dot(ours, row(lower, j), j)) / row(lower, j)[j];
        }
        ours[i] = sqrt(fmax(signal + noise - dot(ours, ours, i), LEAST_NOISE));
    }
    free(apart);
    return lower;
}

/* Solves lower * x = values in place, for rows `first` to `count`; earlier ones must be 0. */
static void solve(matrix lower, double *values, int first, int count) {
    for (int i = first; i < count; i++)
        values[i] =
            (values[i] - dot(row(lower, i) + first, values + first, i - first)) / row(lower, i)[i];
}

/* The log likelihood's slope in a parameter p is half the sum, over all pairs of samples, of
 * (a a' - K^-1) dK/dp, where a = K^-1 targets. */
static void likelihood_slopes(const gaussian *process, const samples *known, const double *targets,
                              int count, double slopes[PARAMETERS]) {
    const matrix lower = factorise(process, known, count), inverse = matrix_create(count);
    auto_free double *whitened = duplicate(targets, (size_t)count * sizeof *targets);
    auto_free double *weights = allocate((size_t)count, sizeof *weights);
    auto_free double *pull = allocate((size_t)count, sizeof *pull);
    float *apart = allocate((size_t)count, sizeof *apart);
    const double signal = exp(process->log_signal);
    solve(lower, whitened, 0, count);
    for (int i = 0; i < count; i++) {
        double *ours = row(inverse, i); /* column i of the factor's inverse */
        ours[i] = 1;
        solve(lower, ours, i, count);
        weights[i] = dot(ours + i, whitened + i, count - i);
        const double own = weights[i] * weights[i] - dot(ours + i, ours + i, count - i);
        slopes[SIGNAL] += own * signal / 2;
        slopes[NOISE] += own * exp(process->log_noise) / 2;

        distances(process, known, i, known, i, apart);
        for (int j = 0; j < i; j++) {
            const double pair =
                weights[i] * weights[j] - dot(ours + i, row(inverse, j) + i, count - i);
            pull[j] = pair * signal * expf(-apart[j]);
            slopes[SIGNAL] += pull[j] * (1 + apart[j]);
        }
        for (int f = 0; f < process->feature_count; f++) {
            memset(apart, 0, (size_t)i * sizeof *apart);
            add_separation(process, f, column(known, f)[i], column(known, f), i, apart);
            double sum = 0;
            for (int j = 0; j < i; j++) sum += pull[j] * apart[j];
            slopes[f] -= 1.5 * sum;
        }
    }
    free(lower.cells);
    free(inverse.cells);
    free(apart);
}

/* Moves at most STEP, and less as the slope flattens. */
static void climb(double *value, double slope, double usual, double spread) {
    slope -= (*value - usual) / (spread * spread);
    *value += STEP * slope / sqrt(1 + slope * slope);
}

void gaussian_fit(gaussian *process, const samples *known, const double *targets, int count,
                  int steps) {
    for (int step = 0; step < steps; step++) {
        double slopes[PARAMETERS] = {0};
        likelihood_slopes(process, known, targets, count, slopes);
        for (int f = 0; f < process->feature_count; f++)
            climb(&process->log_weights[f], slopes[f], process->features[f].usual, WEIGHT_SPREAD);
        climb(&process->log_signal, slopes[SIGNAL] / 4, 0, 2);
        climb(&process->log_noise, slopes[NOISE], USUAL_LOG_NOISE, 1.5);
    }
}

gaussian gaussian_widened(const gaussian *process, double factor) {
    gaussian widened = *process;
    for (int f = 0; f < widened.feature_count; f++) widened.log_weights[f] -= 2 * log(factor);
    return widened;
}

static void subtract_scaled(float *restrict from, const float *restrict values, float factor,
                            int count) {
    for (int j = 0; j < count; j++) from[j] -= factor * values[j];
}

void gaussian_predict(const gaussian *process, const samples *known, const double *targets,
                      int count, const samples *queries, float *means, float *deviations) {
    const int width = queries->count;
    const float signal = (float)exp(process->log_signal);
    const matrix lower = factorise(process, known, known->count);
    auto_free double *whitened = duplicate(targets, (size_t)count * sizeof *targets);
    float *solved = allocate((size_t)known->count * (size_t)width, sizeof *solved);
    solve(lower, whitened, 0, count);
    for (int j = 0; j < width; j++) means[j] = 0, deviations[j] = signal;
    for (int i = 0; i < known->count; i++) {
        float *ours = solved + (size_t)i * (size_t)width;
        distances(process, known, i, queries, width, ours);
        for (int j = 0; j < width; j++) ours[j] = signal * (1 + ours[j]) * expf(-ours[j]);
        for (int k = 0; k < i; k++)
            subtract_scaled(ours, solved + (size_t)k * (size_t)width, (float)row(lower, i)[k],
                            width);
        const float scale = (float)(1 / row(lower, i)[i]),
                    target = i < count ? (float)whitened[i] : 0;
        for (int j = 0; j < width; j++) {
            ours[j] *= scale;
            means[j] += target * ours[j];
            deviations[j] -= ours[j] * ours[j];
        }
    }
    for (int j = 0; j < width; j++) deviations[j] = sqrtf(fmaxf(deviations[j], 1e-6F));
    free(lower.cells);
    free(solved);
}
