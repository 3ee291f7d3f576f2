#include "tests/unit/suites.h"

#include "tuner/base/json.h"

int main(void) {
    json_start();
    return test_problems() + test_plans() + test_search() + test_tools() > 0;
}
