// CPU models such as "Xeon X5690", from catalog/names/cpus.toml.
#pragma once

#include <absl/status/statusor.h>
#include <re2/re2.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/config_file.h"

namespace wheelfarm {

// The `match` patterns of a table in catalog/names, as one expression for whole words.
std::unique_ptr<RE2> ReadNamePatterns(const ConfigFile& table);

// Thread-safe.
class CpuNames {
 public:
  struct Model {
    // As it was found.
    std::string words;
    // A key of Catalog::cpus.
    std::string cpu;
    // It has no number, as with "Xeon" or "Core i7".
    bool is_family = false;
  };

  // The file is read once. INTERNAL if it is missing or wrong.
  static absl::StatusOr<const CpuNames*> Shipped();

  // Takes the models out of `text`, which is in lower case with one space between words.
  std::vector<Model> Take(std::string& text) const;

  // For a feature, the CPU whose features the older ones that lack it have.
  const std::map<std::string, std::string>& cpu_without() const { return cpu_without_; }

 private:
  static absl::StatusOr<CpuNames> Read();

  std::vector<std::pair<std::unique_ptr<RE2>, Model>> rules_;
  std::map<std::string, std::string> cpu_without_;
};

}  // namespace wheelfarm
