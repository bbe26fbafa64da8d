#include <mpi.h>

/* Rank 0 keeps whichever value comes last. */
int latest(int mine, MPI_Comm comm)
{
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    if (rank > 0)
        MPI_Send(&mine, 1, MPI_INT, 0, 0, comm);
    for (int i = 1; rank == 0 && i < size; i++)
        MPI_Recv(&mine, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    return mine;
}

/* Correct, if each rank's second neighbour has it as its first. */
void pass_on(const int neighbours[4], int *value)
{
    for (int side = 0; side < 4; side += 2)
        MPI_Sendrecv_replace(value, 1, MPI_INT, neighbours[side], 0, neighbours[side + 1], 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
}

/* Correct, if one side leads and the other doesn't. */
void handshake(int leads, int peer)
{
    if (leads)
        MPI_Send(0, 0, MPI_INT, peer, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(0, 0, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
