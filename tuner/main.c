#include "tuner/cli/program.h"

int main(int argc, char **argv) {
    (void)argc;
    program_start(argv);
    return program_run_command(argv, NULL);
}
