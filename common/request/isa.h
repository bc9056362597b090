#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "common/catalog/cpu_names.h"

namespace wheelfarm {

// Parses the names of CPUs and of their features, as people and /proc/cpuinfo write them.
class IsaParser {
 public:
  // The features and CPUs that a text mentions.
  struct Mentions {
    std::vector<std::string> named;
    std::vector<std::string> ruled_out;
    // Keys of Catalog::cpus, such as "haswell".
    std::vector<std::string> cpus;
    std::vector<CpuNames::Model> models;
  };
  struct Result {
    Mentions mentions;
    // The result of FeaturesOf for those mentions.
    std::vector<std::string> features;
    // The words that are neither a feature, nor a CPU, nor filler such as "with".
    std::vector<std::string> other_words;
    bool recognized_any = false;
  };

  explicit IsaParser(const Catalog& catalog);

  // Returns INVALID_ARGUMENT if the text is ambiguous.
  absl::StatusOr<Result> Read(absl::string_view input) const;

  // Returns the named features and those that all the named CPUs have. The result is sorted, includes implied features,
  // and excludes those that were ruled out.
  absl::StatusOr<std::vector<std::string>> FeaturesOf(const Mentions& mentions) const;

  // Like FeaturesOf, but adds SSE3 unless it is ruled out. A machine that is known only as "no AVX" or "Celeron" should
  // not be refused for lacking what x86-64 CPUs have had since 2005.
  absl::StatusOr<std::vector<std::string>> FeaturesOfMachine(Mentions mentions) const;

  // Returns those of a CPU's `features` that the older CPUs without `ruled_out` still have. `features` must be sorted
  // and must include implied features.
  absl::StatusOr<std::vector<std::string>> Without(std::vector<std::string> features,
                                                   const std::vector<std::string>& ruled_out) const;

  // Returns whether `feature` is, or implies, one of `others`.
  bool Implies(const std::string& feature, const std::vector<std::string>& others) const;

 private:
  bool Knows(const std::string& word) const;
  absl::Status AddMention(const std::string& word, const std::string& feature, Mentions& mentions) const;
  // Removes from `features` those that the CPU lacks.
  void IntersectWithCpu(const std::string& cpu, std::vector<std::string>& features) const;

  const Catalog& catalog_;
  std::map<std::string, std::string> feature_by_spelling_;
  std::map<std::string, std::string> cpu_by_spelling_;
};

}  // namespace wheelfarm
