// Recognises CPU models such as "Xeon X5690", using data/names/cpus.toml.
#pragma once

#include <absl/status/statusor.h>
#include <re2/re2.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/config_file.h"

namespace wheelfarm {

// Combines the `match` patterns of a table in data/names into one expression that matches whole words.
std::unique_ptr<RE2> ReadNamePatterns(const ConfigFile& table);

// It is thread-safe.
class CpuNames {
 public:
  struct Model {
    // The text that matched.
    std::string text;
    // A key of Catalog::cpus.
    std::string cpu;
    // The name has no model number, as with "Xeon" or "Core i7".
    bool is_family = false;
  };

  // Returns the shipped table, which is read only once. Returns INTERNAL if its file is missing or malformed.
  static absl::StatusOr<const CpuNames*> Shipped();

  // Removes the models from `text` and returns them. `text` must be in lower case, with one space between words.
  std::vector<Model> Extract(std::string& text) const;

  // Maps a feature to a CPU that represents the older CPUs without that feature.
  const std::map<std::string, std::string>& cpu_without() const { return cpu_without_; }

 private:
  static absl::StatusOr<CpuNames> Read();

  std::vector<std::pair<std::unique_ptr<RE2>, Model>> rules_;
  std::map<std::string, std::string> cpu_without_;
};

}  // namespace wheelfarm
