/* How many of `total` items a rank gets, if the first ranks take the remainder. */
int share(int total, int rank) {
  if (rank < total % 4)
    return total / 4 + 1;
  return total / 4;
}
