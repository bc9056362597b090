#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "common/spec/catalog.h"

namespace wheelfarm {

// Reads CPU features as people and /proc/cpuinfo write them.
class IsaReader {
 public:
  struct Reading {
    // Sorted, with those implied and without those ruled out.
    std::vector<std::string> features;
    std::vector<std::string> ruled_out;
    // What is neither a feature nor a CPU of the catalog.
    std::vector<std::string> other_words;
    bool knows_some = false;
  };

  explicit IsaReader(const Catalog& catalog);

  // INVALID_ARGUMENT if it could mean two things.
  absl::StatusOr<Reading> Read(absl::string_view typed) const;

  // Whether `feature` is, or implies, one of `others`.
  bool Needs(const std::string& feature, const std::vector<std::string>& others) const;

 private:
  const Catalog& catalog_;
  std::map<std::string, std::string> feature_by_spelling_;
  std::map<std::string, const std::vector<std::string>*> cpu_by_spelling_;
};

}  // namespace wheelfarm
