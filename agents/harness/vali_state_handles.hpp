// Makes the MPI handles that a file of state names. It is a part of vali_state.cpp, and only that file includes it.

namespace vali {
namespace state {
namespace {

#ifdef VALI_TEST_MPI
class Handles {
public:
  Handles() = default;
  Handles(const Handles &) = delete;

  // Reads a communicator's members and grid, and makes it. All ranks must do so together.
  void add_communicator(std::istream &text) {
    int position = MPI_UNDEFINED;
    for (long member = 0, count = next_number(text); member < count; ++member)
      if (next_number(text) == rank()) position = static_cast<int>(member);
    std::vector<int> sizes, periods;
    for (long dimension = next_number(text); dimension > 0; --dimension) {
      sizes.push_back(static_cast<int>(next_number(text)));
      periods.push_back(static_cast<int>(next_number(text)));
    }
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, position == MPI_UNDEFINED ? position : 0, std::max(position, 0), &comm);
    if (comm != MPI_COMM_NULL && !sizes.empty()) {
      MPI_Comm members = comm;
      MPI_Cart_create(members, static_cast<int>(sizes.size()), sizes.data(), periods.data(), 0, &comm);
      MPI_Comm_free(&members);
    }
    communicators_.push_back(comm);
  }

  // Reads the description of a derived datatype, and makes it.
  void add_datatype(std::istream &text) {
    datatypes_.push_back(read_datatype(text));
    MPI_Type_commit(&datatypes_.back());
  }

  // Stores the handle that `word` names, if it names one.
  bool set(char *address, const std::string &word) const {
    if (starts_with(word, "comm:")) return store(address, communicators_.at(std::atol(word.c_str() + 5))), true;
    if (starts_with(word, "type:")) return store(address, datatypes_.at(std::atol(word.c_str() + 5))), true;
#define SET_HANDLE(name) \
  if (word == #name) return store(address, name), true;
    VALI_COMMUNICATORS(SET_HANDLE) VALI_DATATYPES(SET_HANDLE) VALI_OPERATIONS(SET_HANDLE) VALI_NULL_HANDLES(SET_HANDLE)
    return false;
  }

private:
  template <class Number> static std::vector<Number> read_numbers(std::istream &text) {
    std::vector<Number> numbers(next_number(text));
    for (Number &number : numbers) number = static_cast<Number>(next_number(text));
    return numbers;
  }

  // The arguments are in the order that MPI_Type_get_contents gives them.
  MPI_Datatype read_datatype(std::istream &text) const {
    const std::string kind = next_word(text);
    MPI_Datatype made = MPI_DATATYPE_NULL;
    if (set(reinterpret_cast<char *>(&made), kind)) return made;
    std::vector<int> integers = read_numbers<int>(text);
    std::vector<MPI_Aint> addresses = read_numbers<MPI_Aint>(text);
    std::vector<MPI_Datatype> parts(next_number(text));
    for (MPI_Datatype &part : parts) part = read_datatype(text);
    const int count = integers.empty() ? 0 : integers[0];
    int *const rest = integers.data() + !integers.empty();
    const MPI_Datatype element = parts.empty() ? MPI_BYTE : parts[0];
    if (kind == "DUP") MPI_Type_dup(element, &made);
    else if (kind == "CONTIGUOUS") MPI_Type_contiguous(count, element, &made);
    else if (kind == "VECTOR") MPI_Type_vector(count, integers.at(1), integers.at(2), element, &made);
    else if (kind == "HVECTOR") MPI_Type_create_hvector(count, integers.at(1), addresses.at(0), element, &made);
    else if (kind == "INDEXED") MPI_Type_indexed(count, rest, rest + count, element, &made);
    else if (kind == "HINDEXED") MPI_Type_create_hindexed(count, rest, addresses.data(), element, &made);
    else if (kind == "INDEXED_BLOCK") MPI_Type_create_indexed_block(count, integers.at(1), rest + 1, element, &made);
    else if (kind == "HINDEXED_BLOCK") MPI_Type_create_hindexed_block(count, integers.at(1), addresses.data(), element, &made);
    else if (kind == "STRUCT") MPI_Type_create_struct(count, rest, addresses.data(), parts.data(), &made);
    else if (kind == "RESIZED") MPI_Type_create_resized(element, addresses.at(0), addresses.at(1), &made);
    else if (kind != "SUBARRAY") refuse("has the unknown datatype `" + kind + "`");
    else MPI_Type_create_subarray(count, rest, rest + count, rest + 2 * count,
                                  integers.at(1 + 3 * count) ? MPI_ORDER_FORTRAN : MPI_ORDER_C, element, &made);
    return made;
  }

  // They are not freed, since the function may have done that.
  std::vector<MPI_Comm> communicators_;
  std::vector<MPI_Datatype> datatypes_;
};
#else
struct Handles {
  void add_communicator(std::istream &) { refuse("has a communicator, but the test has no MPI"); }
  void add_datatype(std::istream &) { refuse("has a datatype, but the test has no MPI"); }
  bool set(char *, const std::string &word) const { return starts_with(word, "MPI_"); }
};
#endif

} // namespace
} // namespace state
} // namespace vali
