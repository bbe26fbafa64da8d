// A class whose state has private fields, containers, smart pointers, a reference, a struct without a name and a virtual function.
#pragma once
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

struct Material {
  virtual ~Material() = default;
  virtual double density(double x) const = 0;
};

struct Gas : Material {
  double factor = 1.4;
  double density(double x) const override;
};

template <class Value, class Index> struct Rows {
  std::vector<Index> starts;
  std::vector<Value> values;
};

class Mesh {
public:
  Mesh(const std::map<std::string, double> &deck, int zones);
  std::vector<double> masses(const std::string &key);

private:
  const std::map<std::string, double> &deck_;
  std::unordered_map<int, long> ids_;
  std::shared_ptr<Material> material_;
  std::unique_ptr<double[]> volumes_;
  std::string last_key_;
  int zones_;
  struct {
    std::vector<int> shifts{0, 0, 0};
  } halo_;
};

template <class Matrix> std::shared_ptr<Matrix> scaled(const Matrix &matrix, int by) {
  auto result = std::make_shared<Matrix>(matrix);
  const int rows = static_cast<int>(matrix.starts.size()) - 1;
#pragma omp parallel for
  for (int row = 0; row < rows; row++)
    for (auto j = matrix.starts[row]; j < matrix.starts[row + 1]; j++) result->values[j] *= by + row;
  return result;
}
