// A ray tracer in the usual C++ style: operators, accessors, virtual calls, a lambda and recursion.
// usage: calls SIDE
#include <mpi.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

class Vector {
 public:
  Vector(double x, double y, double z) : x_(x), y_(y), z_(z) {}
  double x() const { return x_; }
  double y() const { return y_; }
  double z() const { return z_; }

 private:
  double x_, y_, z_;
};

inline Vector operator+(const Vector &a, const Vector &b) { return {a.x() + b.x(), a.y() + b.y(), a.z() + b.z()}; }
inline Vector operator-(const Vector &a, const Vector &b) { return {a.x() - b.x(), a.y() - b.y(), a.z() - b.z()}; }
inline Vector operator*(const Vector &a, double by) { return {a.x() * by, a.y() * by, a.z() * by}; }
inline double dot(const Vector &a, const Vector &b) { return a.x() * b.x() + a.y() * b.y() + a.z() * b.z(); }
inline Vector unit(const Vector &a) { return a * (1 / std::sqrt(dot(a, a))); }

struct Ray {
  Vector origin, way;
  Vector at(double distance) const { return origin + way * distance; }
};

struct Shape {
  virtual ~Shape() = default;
  // Negative for a miss.
  virtual double distance(const Ray &ray) const = 0;
  virtual Vector normal(const Vector &point) const = 0;
};

class Sphere : public Shape {
 public:
  Sphere(Vector centre, double radius) : centre_(centre), radius_(radius) {}
  double distance(const Ray &ray) const override {
    Vector offset = centre_ - ray.origin;
    double along = dot(offset, ray.way);
    double square = along * along - dot(offset, offset) + radius_ * radius_;
    if (square < 0) return -1;
    return along - std::sqrt(square);
  }
  Vector normal(const Vector &point) const override { return unit(point - centre_); }

 private:
  Vector centre_;
  double radius_;
};

struct Floor : Shape {
  double distance(const Ray &ray) const override { return ray.way.y() < 0 ? -ray.origin.y() / ray.way.y() : -1; }
  Vector normal(const Vector &) const override { return {0, 1, 0}; }
};

class Scene {
 public:
  template <class Kind, class... Arguments>
  void add(Arguments... arguments) {
    shapes_.push_back(std::make_unique<Kind>(arguments...));
  }

  double brightness(const Ray &ray, int bounces) const {
    const Shape *nearest = nullptr;
    double least = 1e9;
    for (const auto &shape : shapes_) {
      double distance = shape->distance(ray);
      if (distance > 1e-6 && distance < least) least = distance, nearest = shape.get();
    }
    if (!nearest) return 0.2;
    Vector point = ray.at(least), normal = nearest->normal(point);
    Ray to_light{point, unit(light_ - point)};
    auto blocks = [&](const std::unique_ptr<Shape> &shape) { return shape->distance(to_light) > 1e-6; };
    double mine = std::any_of(shapes_.begin(), shapes_.end(), blocks) ? 0 : std::max(0.0, dot(normal, to_light.way));
    if (bounces == 0) return mine;
    return 0.7 * mine + 0.3 * brightness({point, ray.way - normal * (2 * dot(ray.way, normal))}, bounces - 1);
  }

 private:
  std::vector<std::unique_ptr<Shape>> shapes_;
  Vector light_{5, 10, -5};
};

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  if (argc != 2) MPI_Abort(MPI_COMM_WORLD, 2);
  Scene scene;
  scene.add<Floor>();
  for (int index = 0; index < 12; index++) scene.add<Sphere>(Vector(index % 4 * 2 - 3, 0.8, index / 4 * 2 + 3), 0.8);

  int side = std::atoi(argv[1]);
  double sum = 0;
#pragma omp parallel for reduction(+ : sum) schedule(dynamic)
  for (int row = 0; row < side; row++)
    for (int column = 0; column < side; column++) {
      Vector way((column - side / 2.0) / side, (side / 4.0 - row) / side, 1);
      sum += scene.brightness({{0, 3, -3}, unit(way)}, 3);
    }
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  std::printf("result %.6g\n", sum);
  return MPI_Finalize();
}
