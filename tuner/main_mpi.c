/* tune-mpi: the same command, with a GPU for each rank. MPI's own handler ends the job at any error
 * in its calls, so their results need no check. */
#include "tuner/cli/program.h"

#include <limits.h>
#include <mpi.h>
#include <stdio.h>

static void end_job(const char *reason) {
    fprintf(stderr, "tune: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void send_to(int rank, const message *message) {
    auto_text encoded = {0};
    message_encode(message, &encoded);
    if (encoded.length > INT_MAX) end_job("a problem has over 2 GB of trials; see `tune db prune`");
    MPI_Send(encoded.data, (int)encoded.length, MPI_BYTE, rank, 0, MPI_COMM_WORLD);
}

static bool poll_ranks(int *rank, message *message) {
    MPI_Status status;
    int ready, bytes;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &ready, &status);
    if (!ready) return false;
    auto_text encoded = {0};
    *rank = status.MPI_SOURCE;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    MPI_Recv(text_extend(&encoded, (size_t)bytes), bytes, MPI_BYTE, *rank, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    if (!message_decode(&encoded, message)) end_job("a message between ranks was damaged");
    return true;
}

int main(int argc, char **argv) {
    transport transport = {.send = send_to, .poll = poll_ranks};
    MPI_Comm host;
    int status = 0;
    program_start(argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &transport.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &transport.size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &transport.place);
    MPI_Comm_size(host, &transport.neighbours);
    MPI_Comm_free(&host);
    if (transport.rank == 0) {
        status = program_run_command(argv, &transport);
        fleet_dismiss(&transport);
    } else {
        fleet_relay(&transport);
    }
    MPI_Finalize();
    return status;
}
