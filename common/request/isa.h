#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "common/catalog/cpu_names.h"

namespace wheelfarm {

// Reads CPUs and their features as people and /proc/cpuinfo write them.
class IsaReader {
 public:
  // What a text says.
  struct Claims {
    std::vector<std::string> named;
    std::vector<std::string> ruled_out;
    // Keys of Catalog::cpus, such as "haswell".
    std::vector<std::string> cpus;
    std::vector<CpuNames::Model> models;
  };
  struct Reading {
    Claims claims;
    // What FeaturesOf gives for those.
    std::vector<std::string> features;
    // What is neither a feature nor a CPU, nor a word such as "with".
    std::vector<std::string> other_words;
    bool knows_some = false;
  };

  explicit IsaReader(const Catalog& catalog);

  // INVALID_ARGUMENT if it could mean two things.
  absl::StatusOr<Reading> Read(absl::string_view typed) const;

  // Those named and those that all the CPUs have. Sorted, with those implied and without those ruled out.
  absl::StatusOr<std::vector<std::string>> FeaturesOf(const Claims& claims) const;

  // Likewise, but with SSE3 unless it is ruled out. A machine known only as "no AVX" or "Celeron" should not be
  // refused for lacking what x86-64 CPUs have had since 2005.
  absl::StatusOr<std::vector<std::string>> FeaturesOfMachine(Claims claims) const;

  // What is left of a CPU's features, which are sorted and include those implied, on the older CPUs that lack
  // `ruled_out`.
  absl::StatusOr<std::vector<std::string>> Without(std::vector<std::string> features,
                                                   const std::vector<std::string>& ruled_out) const;

  // Whether `feature` is, or implies, one of `others`.
  bool Needs(const std::string& feature, const std::vector<std::string>& others) const;

 private:
  bool Knows(const std::string& word) const;
  absl::Status TakeFeature(const std::string& word, const std::string& feature, Claims& claims) const;
  // Drops from `features` those that the CPU lacks.
  void KeepThoseOf(const std::string& cpu, std::vector<std::string>& features) const;

  const Catalog& catalog_;
  std::map<std::string, std::string> feature_by_spelling_;
  std::map<std::string, std::string> cpu_by_spelling_;
};

}  // namespace wheelfarm
