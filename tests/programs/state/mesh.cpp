#include "mesh.hpp"

double Gas::density(double x) const { return factor * x; }

Mesh::Mesh(const std::map<std::string, double> &deck, int zones)
    : deck_(deck), material_(new Gas), volumes_(new double[zones]), zones_(zones) {
  for (int zone = 0; zone < zones; zone++) {
    volumes_[zone] = deck.at("width") / (zone + 1);
    ids_[zone] = 100 + 7 * zone;
  }
}

std::vector<double> Mesh::masses(const std::string &key) {
  std::vector<double> all;
  for (int zone = 0; zone < zones_; zone++) all.push_back(material_->density(deck_.at(key)) * volumes_[zone] + ids_[zone + halo_.shifts[zone]]);
  last_key_ = key + "!";
  return all;
}
