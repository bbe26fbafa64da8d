// Keeps the files that a call writes, and compares its output with a pattern. It is a part of vali_state.cpp, and only
// that file includes it.

namespace vali {
namespace state {
namespace {

// While it lives, the process works in a new folder.
class WorkingFolder {
public:
  WorkingFolder() : before_(getcwd(nullptr, 0)) {
    const char *temporary = std::getenv("TMPDIR");
    path_ = std::string(temporary && *temporary ? temporary : "/tmp") + "/vali-test-XXXXXX";
    if (!mkdtemp(&path_[0]) || chdir(path_.c_str())) throw std::runtime_error("cannot make the folder " + path_);
  }
  WorkingFolder(const WorkingFolder &) = delete;
  ~WorkingFolder() {
    if (before_ && chdir(before_) == 0)
      nftw(path_.c_str(), [](const char *path, const struct stat *, int, FTW *) { return std::remove(path); }, 16, FTW_DEPTH | FTW_PHYS);
    std::free(before_);
  }

  void ignore_present_files() { ignored_ = names(); }

  // The contents of its other files, in the order of their names.
  std::string contents() const {
    std::fflush(nullptr);
    std::ostringstream all;
    for (const std::string &name : names()) {
      std::ifstream file(path_ + "/" + name);
      if (!ignored_.count(name) && file.peek() != EOF) all << file.rdbuf() << "\n";
    }
    return all.str();
  }

private:
  std::set<std::string> names() const {
    std::set<std::string> all;
    DIR *const folder = opendir(path_.c_str());
    while (const dirent *entry = folder ? readdir(folder) : nullptr) all.insert(entry->d_name);
    if (folder) closedir(folder);
    return all;
  }

  std::set<std::string> ignored_;
  char *before_;
  std::string path_;
};

// Whether two words are equal, or are numbers that agree to about six digits and are followed by the same text.
bool are_alike(const std::string &expected, const std::string &actual) {
  char *expected_rest, *actual_rest;
  const double wanted = std::strtod(expected.c_str(), &expected_rest), got = std::strtod(actual.c_str(), &actual_rest);
  const bool is_rounded = expected.find('.') != std::string::npos && expected_rest != expected.c_str();
  return expected == "*" || expected == actual ||
         (is_rounded && !std::strcmp(expected_rest, actual_rest) && std::fabs(got - wanted) <= 1e-5 * std::fabs(wanted));
}

// In an expected line, the word `*` stands for any word. The line `**` stands for any line.
bool line_matches(const std::string &expected, const std::string &actual) {
  std::istringstream expected_words(expected), actual_words(actual);
  std::string wanted, got;
  while (expected != "**" && expected_words >> wanted)
    if (!(actual_words >> got) || !are_alike(wanted, got)) return false;
  return expected == "**" || !(actual_words >> got);
}

} // namespace
} // namespace state
} // namespace vali
