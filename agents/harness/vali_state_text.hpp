// Reads the words and the values in a file of state. It is a part of vali_state.cpp, and only that file includes it.

namespace vali {
namespace state {
namespace {

[[noreturn]] void refuse(const std::string &reason) { throw std::runtime_error("the file of state " + reason); }

bool starts_with(const std::string &text, const char *start) { return text.compare(0, std::strlen(start), start) == 0; }

// A value: a single word, or a word that opens a list of items.
struct Value {
  struct Item;
  std::string label, word;
  std::vector<Item> items;

  bool holds_bytes() const { return word.find("bytes[") != std::string::npos; }
  // The number after the word's colon with this position, as in `malloc:12:0[`.
  long number(int position) const {
    std::size_t colon = 0;
    for (int skipped = 0; skipped <= position; ++skipped) colon = word.find(':', colon) + 1;
    return std::atol(word.c_str() + colon);
  }
};

// A field by its `name`, or `count` equal elements from `index` on.
struct Value::Item {
  std::string name;
  long index, count;
  Value value;
};

std::string next_word(std::istream &text) {
  std::string word;
  if (!(text >> word)) refuse("ends too early");
  return word;
}

long next_number(std::istream &text) { return std::atol(next_word(text).c_str()); }

Value read_value(std::istream &text, std::string word) {
  Value value;
  if (word[0] == '@') {
    value.label = word.substr(1);
    word = next_word(text);
  }
  value.word = word;
  const bool is_record = word == "{";
  long index = 0;
  while ((is_record || value.word.back() == '[') && (word = next_word(text)) != (is_record ? "}" : "]")) {
    Value::Item item{"", index, 1, {}};
    const auto take = [&] { return std::exchange(word, next_word(text)); };
    if (is_record) item.name = take();
    if (!is_record && word[0] != '"' && word.back() == ':') item.index = std::atol(take().c_str());
    if (!is_record && word[0] != '"' && word.back() == 'x' && std::isdigit(word[0])) item.count = std::atol(take().c_str());
    item.value = read_value(text, word);
    index = item.index + item.count;
    value.items.push_back(std::move(item));
  }
  return value;
}

// The bytes of a word such as `"a%20b` or `#612062`.
std::string bytes_in(const std::string &word) {
  std::string bytes;
  for (std::size_t at = 1; at < word.size(); ++at) {
    const bool is_hex = word[0] == '#' || word[at] == '%';
    at += word[at] == '%';
    bytes += is_hex ? static_cast<char>(std::strtol(word.substr(at++, 2).c_str(), nullptr, 16)) : word[at];
  }
  return bytes;
}

// Calls `visit` with the index and the value of each element of a list.
template <class Visit> void for_each_element(const Value &list, Visit visit) {
  for (const Value::Item &item : list.items)
    for (long index = item.index; index < item.index + item.count; ++index) visit(index, item.value);
}

} // namespace
} // namespace state
} // namespace vali
