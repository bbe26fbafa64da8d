/* Bugs from the trackers of other projects, each rebuilt from its report. The first argument names one, and a second
 * argument asks for its fixed form. It runs on two ranks. */
#include <mpi.h>
#include <string.h>

static int rank, is_fixed;

static void picongpu_1195(void) {
  int sent[2] = {1, 2}, gathered[4], count = is_fixed ? 2 : 2 - rank;
  MPI_Gather(sent, count, MPI_INT, gathered, 2, MPI_INT, 0, MPI_COMM_WORLD);
}

static void hdf5_205(void) {
  int sizes[2] = {1, 0};
  MPI_Bcast(sizes, 1, is_fixed ? MPI_INT : MPI_LONG_LONG, 0, MPI_COMM_WORLD);
}

static void aluminum_94(void) {
  static long length = 5;
  MPI_Bcast(&length, 1, is_fixed ? MPI_LONG : MPI_LONG_INT, 0, MPI_COMM_WORLD);
}

static void tmlqcd_138(void) {
  double sums[2] = {1, 2};
  MPI_Gather(is_fixed && rank == 0 ? MPI_IN_PLACE : sums, 1, MPI_DOUBLE, sums, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
}

/* The fixed form of each bug with a window does its work under a lock. */
static void with_window(void (*work)(MPI_Win)) {
  int *exposed;
  MPI_Win window;
  MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
  if (is_fixed) MPI_Win_lock_all(0, window);
  work(window);
  if (is_fixed) MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
}

static void get(MPI_Win window) {
  static int fetched;
  MPI_Get(&fetched, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window);
}

static void flush(MPI_Win window) { MPI_Win_flush_all(window); }

static void accumulate(MPI_Win window) {
  static int addend = 1;
  MPI_Request request;
  MPI_Raccumulate(&addend, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, MPI_SUM, window, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void neko_2786(void) {
  MPI_File file;
  MPI_File_open(MPI_COMM_WORLD, "field", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  if (is_fixed) MPI_File_close(&file);
}

static void fds_2010(void) {
  int all[2] = {1, 2}, counts[] = {1, 1}, displacements[] = {0, 1};
  MPI_Allgatherv(is_fixed ? MPI_IN_PLACE : all + rank, 1, MPI_INT, all, counts, displacements, MPI_INT, MPI_COMM_WORLD);
}

static void mpich_3903(void) {
  int lengths[] = {1, 1}, displacements[] = {is_fixed ? 0 : 4, 2};
  MPI_Datatype type;
  MPI_File file;
  MPI_Type_indexed(2, lengths, displacements, MPI_INT, &type);
  MPI_Type_commit(&type);
  MPI_File_open(MPI_COMM_WORLD, "view", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL);
  MPI_File_close(&file);
  MPI_Type_free(&type);
}

static void open_mpi_11270(void) {
  int is_done = 1, are_all_done;
  MPI_Allreduce(&is_done, &are_all_done, 1, is_fixed ? MPI_INT : MPI_INTEGER, MPI_LAND, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  is_fixed = argc > 2;
  if (!strcmp(argv[1], "picongpu-1195")) picongpu_1195();
  if (!strcmp(argv[1], "hdf5-205")) hdf5_205();
  if (!strcmp(argv[1], "aluminum-94")) aluminum_94();
  if (!strcmp(argv[1], "tmlqcd-138")) tmlqcd_138();
  if (!strcmp(argv[1], "circustent-8")) with_window(get);
  if (!strcmp(argv[1], "kokkos-remote-spaces-51")) with_window(flush);
  if (!strcmp(argv[1], "bagel-70")) with_window(accumulate);
  if (!strcmp(argv[1], "neko-2786")) neko_2786();
  if (!strcmp(argv[1], "fds-2010")) fds_2010();
  if (!strcmp(argv[1], "mpich-3903")) mpich_3903();
  if (!strcmp(argv[1], "open-mpi-11270")) open_mpi_11270();
  return MPI_Finalize();
}
