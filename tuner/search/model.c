#include "tuner/search/model.h"

#include "tuner/search/gaussian.h"

#include <math.h>

enum {
    FIRST_TRIALS = 5,   /* reports needed before the process is trusted */
    MAX_TRAINING = 200, /* bounds the cost of a proposal, which is cubic in it */
    MAX_PENDING = 64,
    POOL_SAMPLE = 800,
    POOL_CENTRES = 6,
    POOL_MUTATIONS = 80,
    ESTIMATE_SAMPLE = 48,
    MAX_REMEMBERED = 200000
};

/* The score that an unexplored point is expected to have: somewhat above the average trial's. */
#define OPTIMISM 0.5

/* Predictions use lengths this much longer than the fitted ones, which follow every bump of a rough
 * landscape and so carry trends too short a way. */
#define WIDENING 2.2

typedef enum feature_kind { POSITION, IDENTITY, POWER_OF_TWO, PRODUCT, ESTIMATE } feature_kind;

struct model {
    family_search *family;
    gaussian process;
    struct {
        feature_kind kind;
        int axis;
    } sources[MAX_FEATURES];
    int fitted_on;       /* the number of reports at the last fit */
    point_set estimated; /* the pool meets the same points again and again */
    LIST(float) log_estimates;
};

/* ---- Features ---- */

static bool is_power_of_two(double value) {
    int exponent;
    return frexp(value, &exponent) == 0.5;
}

static void add_feature(model *model, feature_kind kind, int axis, double usual_weight) {
    const int index = model->process.feature_count++;
    model->sources[index].kind = kind;
    model->sources[index].axis = axis;
    model->process.features[index] = (feature){kind == IDENTITY, log(usual_weight)};
}

static bool is_size(const axis *axis) {
    bool positive = axis->numbers && axis->count > 2;
    for (int i = 0; positive && i < axis->count; i++) positive = axis->numbers[i] > 0;
    return positive;
}

/* Kernels are smooth in a size up to a point: single values and powers of two stand out. Sizes
 * that are declared side by side, such as a block's width and height, often act as a product. */
model *model_create(family_search *family) {
    model *model = allocate(1, sizeof *model);
    const domain *domain = family->domain;
    model->family = family;
    int varied = 0;
    for (int i = 0; i < domain->axis_count; i++) varied += domain->axes[i].count > 1;
    const double share = 1.0 / max_int(varied, 1);
    for (int i = 0; i < domain->axis_count; i++) {
        const axis *axis = &domain->axes[i];
        if (axis->count < 2) continue;
        const bool ordered = axis->numbers && axis->count > 2;
        int powers = 0, others = 0;
        for (int j = 0; ordered && j < axis->count; j++)
            if (axis->numbers[j] > 0) ++*(is_power_of_two(axis->numbers[j]) ? &powers : &others);
        add_feature(model, IDENTITY, i, ordered ? 0.1 * share : share);
        if (ordered) add_feature(model, POSITION, i, 4 * share);
        if (powers && others) add_feature(model, POWER_OF_TWO, i, 0.3 * share);
        if (i > 0 && is_size(axis - 1) && is_size(axis)) add_feature(model, PRODUCT, i, 2 * share);
    }
    if (domain->estimate) add_feature(model, ESTIMATE, 0, 1);
    gaussian_reset(&model->process);
    return model;
}

void model_free(model *model) {
    if (!model) return;
    point_set_free(&model->estimated);
    free(model->log_estimates.items);
    free(model);
}

static float log_estimate(model *model, const point *point) {
    const domain *domain = model->family->domain;
    if (model->log_estimates.count == MAX_REMEMBERED) {
        point_set_free(&model->estimated);
        model->log_estimates.count = 0;
    }
    const int number = point_set_add(&model->estimated, point);
    if (number == model->log_estimates.count)
        LIST_ADD(model->log_estimates, (float)log(domain->estimate(domain->context, point)));
    return model->log_estimates.items[number];
}

/* Of an axis and the one before it, in logarithms, scaled by their span from first to last value.
 */
static float scaled_product(const axis *second, const uint16_t *at) {
    const axis *first = second - 1;
    const float span =
        fabsf(logf((float)(first->numbers[first->count - 1] / first->numbers[0]))) +
        fabsf(logf((float)(second->numbers[second->count - 1] / second->numbers[0])));
    return logf((float)(first->numbers[at[-1]] * second->numbers[at[0]])) / fmaxf(span, 1e-3F);
}

static float feature_value(model *model, int feature, const point *point) {
    const domain *domain = model->family->domain;
    const axis *axis = &domain->axes[model->sources[feature].axis];
    const int at = point->at[model->sources[feature].axis];
    switch (model->sources[feature].kind) {
    case POSITION: return (float)at / (float)(axis->count - 1);
    case POWER_OF_TWO: return is_power_of_two(axis->numbers[at]) ? 1 : 0;
    case PRODUCT: return scaled_product(axis, &point->at[model->sources[feature].axis]);
    case ESTIMATE: return log_estimate(model, point);
    default: return (float)at;
    }
}

/* Of the points with these numbers, or with NULL, of the first `count`. */
static samples describe(model *model, const point *points, const int *numbers, int count) {
    const int features = model->process.feature_count;
    const samples made = {count, allocate((size_t)features * (size_t)count, sizeof(float))};
    float *next = made.values;
    for (int f = 0; f < features; f++)
        for (int i = 0; i < count; i++)
            *next++ = feature_value(model, f, &points[numbers ? numbers[i] : i]);
    return made;
}

/* ---- Training ---- */

static double normal_below(double z) { return erfc(-z / M_SQRT2) / 2; }
static double normal_density(double z) { return exp(-z * z / 2) / sqrt(2 * M_PI); }

static double normal_quantile(double share) {
    double z = 0;
    for (int i = 0; i < 20; i++) z -= (normal_below(z) - share) / normal_density(z);
    return z;
}

typedef struct training {
    int count, with_pending;
    int numbers[MAX_TRAINING + MAX_PENDING];
    double scores[MAX_TRAINING]; /* higher is faster */
} training;

/* Normal scores of ranks ignore how slow the slow points are, and let failures count as last. */
static void choose_training(const family_search *family, const int *ranking, training *training) {
    const int total = family->reported, count = min_int(total, MAX_TRAINING), head = count / 2;
    const double *times = family->times.items;
    int *numbers = training->numbers;
    for (int i = 0; i < count; i++)
        numbers[i] =
            ranking[i < head ? i
                             : head + (int)((int64_t)(i - head) * (total - head) / (count - head))];
    for (int first = 0, last; first < count; first = last) {
        for (last = first; last < count && times[numbers[last]] == times[numbers[first]];) last++;
        const double score = -normal_quantile((first + last) / (2.0 * count)) - OPTIMISM;
        for (int i = first; i < last; i++) training->scores[i] = score;
    }
    training->count = training->with_pending = count;
    for (int i = family->times.count - 1; i >= 0 && training->with_pending < count + MAX_PENDING;
         i--)
        if (isnan(times[i])) numbers[training->with_pending++] = i;
}

static void refit(model *model, const samples *known, const training *training) {
    const int reported = model->family->reported;
    if (reported <= model->fitted_on + min_int(model->fitted_on / 24, 16)) return;
    const int steps = reported > 2 * model->fitted_on ? 24 : 6;
    gaussian_fit(&model->process, known, training->scores, training->count, steps);
    model->fitted_on = reported;
}

/* ---- Picking ---- */

static void fill_pool(family_search *family, const int *ranking, point_set *pool) {
    for (int i = 0; i < min_int(POOL_CENTRES, family->reported); i++) {
        const point *centre = &family->tried.points.items[ranking[i]];
        family_add_neighbours(family, centre, pool);
        family_add_mutations(family, centre, POOL_MUTATIONS, pool);
    }
    family_add_sample(family, POOL_SAMPLE, pool);
}

static double expected_improvement(double mean, double deviation, double best) {
    const double z = (mean - best) / deviation;
    return deviation * (z * normal_below(z) + normal_density(z));
}

static int most_promising(model *model, const int *ranking, const point_set *pool) {
    training training = {0};
    choose_training(model->family, ranking, &training);
    const int count = pool->points.count;
    samples known =
        describe(model, model->family->tried.points.items, training.numbers, training.with_pending);
    samples queries = describe(model, pool->points.items, NULL, count);
    float *means = allocate(2 * (size_t)count, sizeof *means), *deviations = means + count;
    refit(model, &known, &training);
    const gaussian smoother = gaussian_widened(&model->process, WIDENING);
    gaussian_predict(&smoother, &known, training.scores, training.count, &queries, means,
                     deviations);
    int chosen = 0;
    double greatest = -1;
    for (int i = 0; i < count; i++) {
        const double gain = expected_improvement(means[i], deviations[i], training.scores[0]);
        if (gain > greatest) greatest = gain, chosen = i;
    }
    free(known.values);
    free(queries.values);
    free(means);
    return chosen;
}

/* The best of a small sample each time, so that the first trials are good and yet varied. */
static int lowest_estimate(model *model, const point_set *pool) {
    int chosen = 0;
    double lowest = INFINITY;
    for (int i = 0; i < pool->points.count; i++) {
        const double estimate = log_estimate(model, &pool->points.items[i]);
        if (estimate < lowest) lowest = estimate, chosen = i;
    }
    return chosen;
}

bool model_pick(model *model, point *point) {
    family_search *family = model->family;
    const bool trained = family->reported >= FIRST_TRIALS && isfinite(family->best);
    if (!trained && !family->domain->estimate) return false;
    auto_free int *ranking = family_ranking(family);
    point_set pool = {0};
    if (trained) {
        fill_pool(family, ranking, &pool);
    } else {
        family_add_sample(family, ESTIMATE_SAMPLE, &pool);
    }
    const bool found = pool.points.count > 0;
    if (found)
        *point = pool.points.items[trained ? most_promising(model, ranking, &pool)
                                           : lowest_estimate(model, &pool)];
    point_set_free(&pool);
    return found;
}
