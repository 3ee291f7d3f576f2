#include "tuner/cli/commands.h"
bool run_explain(const arguments *a, target *t, error *e) {
    (void)a, (void)t, (void)e;
    return 0;
}
bool run_report(const arguments *a, target *t, error *e) {
    (void)a, (void)t, (void)e;
    return 0;
}
