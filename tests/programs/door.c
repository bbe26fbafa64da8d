/* Has a branch that only one word on standard input takes. No comparison of strings gives that word away. */
#include <mpi.h>
#include <stdio.h>

#define PASSWORD "sesame"

static unsigned digest(const char *text)
{
    return *text ? 31 * digest(text + 1) + *text : 0;
}

int main(int argc, char **argv)
{
    char word[32] = "";
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    if (rank == 0)
        scanf("%31s", word);
    MPI_Bcast(word, sizeof word, MPI_CHAR, 0, MPI_COMM_WORLD);

    if (digest(word) == digest(PASSWORD)) /* @test */
        printf("rank %d is in\n", rank); /* @open */
    else
        printf("rank %d waits\n", rank);

    MPI_Finalize();
    return 0;
}
