/* `tune replay`: how good a strategy is, on a space whose every time is known. */
#include "tuner/cli/commands.h"
#include "tuner/search/replay.h"

#include <math.h>
#include <stdio.h>

bool run_replay(const arguments *arguments, error *error) {
    int strategy = STRATEGY_MODEL, trials = 100, repeats = 30, in_flight = 1, seed = 0;
    if (!flag_choice(arguments, "strategy", strategy_names, &strategy, error) ||
        !flag_integer(arguments, "max-trials", 1, INT32_MAX, &trials, error) ||
        !flag_integer(arguments, "repeats", 1, 1000000, &repeats, error) ||
        !flag_integer(arguments, "in-flight", 1, 1024, &in_flight, error) ||
        !flag_integer(arguments, "seed", 0, INT32_MAX, &seed, error))
        return false;
    recording *recording = recording_read(arguments->files.items[0], error);
    if (!recording) return false;
    double mean = 0, worst = 1;
    for (int i = 0; i < repeats; i++) {
        const double fraction = recording_replay(recording, (enum strategy)strategy,
                                                 (uint64_t)seed + (uint64_t)i, trials, in_flight);
        mean += fraction / repeats;
        worst = fmin(worst, fraction);
    }
    if (flag_text(arguments, "json")) {
        json_print(json_pack("{so ss si si si si si sf sf}", "file",
                             json_text(arguments->files.items[0]), "strategy",
                             strategy_names[strategy], "candidates", recording_size(recording),
                             "max_trials", trials, "repeats", repeats, "in_flight", in_flight,
                             "seed", seed, "fraction_of_optimum", mean, "worst", worst));
    } else {
        printf("%s: %s, %d trials of %d candidates, %d in flight\nfraction_of_optimum %.4f (mean "
               "of %d; worst %.4f)\n",
               arguments->files.items[0], strategy_names[strategy],
               min_int(trials, recording_size(recording)), recording_size(recording), in_flight,
               mean, repeats, worst);
    }
    recording_free(recording);
    return true;
}
