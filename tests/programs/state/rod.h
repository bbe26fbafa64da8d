/* A small library with options that its one program never sets. */
#include <mpi.h>

#define MAX_CELLS 16

enum Scheme { AVERAGE, UPWIND };

typedef struct {
  enum Scheme scheme;
  int damps, cell_count, source_count;
  double *cells, ghost;
  double *sources;
  double (*filter)(double);
} Rod;

extern int my_rank;

void start(int *argc, char ***argv);
int read_rod(const char *path, Rod *rod);
void swap_ends(Rod *rod);
double advance(Rod *rod, double factor);
