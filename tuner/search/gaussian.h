/* Gaussian-process regression with a Matérn 3/2 kernel and a fitted weight per feature. */
#pragma once

#include "tuner/search/domain.h"

enum { MAX_FEATURES = 4 * MAX_AXES + 1 };

typedef struct feature {
    bool nominal; /* two values are 0 or 1 apart; otherwise their squared difference apart */
    double usual; /* the log weight that fitting starts from and is drawn towards */
} feature;

typedef struct gaussian {
    int feature_count;
    feature features[MAX_FEATURES];
    double log_weights[MAX_FEATURES], log_signal, log_noise;
} gaussian;

/* Feature f of sample i is values[f * count + i]. */
typedef struct samples {
    int count;
    float *values;
} samples;

/* Call once the features are set. */
void gaussian_reset(gaussian *process);

/* Takes `steps` uphill on the posterior of the weights, from where they stand. `targets` belong
 * to the first `count` samples. */
void gaussian_fit(gaussian *process, const samples *known, const double *targets, int count,
                  int steps);

/* The same process with every length multiplied by `factor`. */
gaussian gaussian_widened(const gaussian *process, double factor);

/* Predicts each query. Known samples beyond the first `count` have no target yet: they narrow the
 * deviations near them and leave the means alone. */
void gaussian_predict(const gaussian *process, const samples *known, const double *targets,
                      int count, const samples *queries, float *means, float *deviations);
