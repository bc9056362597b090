// The parsers behind ParseToolOutput. Each parser's Read is given every line, and returns whether it used the line. Its
// Finish then adds what it found to the machine.
#pragma once

#include <absl/status/statusor.h>
#include <re2/re2.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/catalog/gpu_names.h"
#include "common/request/isa.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// Phrases for the machine's notes. Other users can read a stored request, so the phrases quote no more than a name.
struct PastedNotes {
  std::vector<std::string> read;
  // What the text does not say, such as "glibc".
  std::vector<std::string> missing;
  std::vector<std::string> remarks;
};

// Finds the CPU's features.
class PastedCpu {
 public:
  explicit PastedCpu(const Catalog& catalog) : catalog_(catalog), parser_(catalog) {}

  absl::StatusOr<bool> Read(const std::string& line);
  absl::Status Finish(v1::Machine& machine, PastedNotes& notes) const;

 private:
  bool ReadFlags(const std::string& line);
  absl::StatusOr<bool> ReadWords(const std::string& text, bool is_about_cpu);
  std::vector<std::string> FeaturesInFlags() const;

  const Catalog& catalog_;
  const IsaParser parser_;
  // The words of each list of flags.
  std::vector<std::vector<std::string>> flag_lists_;
  bool in_flags_ = false;
  IsaParser::Mentions mentions_;
  bool has_features_in_prose_ = false;
};

// Finds the GPUs and their driver.
class PastedGpus {
 public:
  PastedGpus(GpuNames names, const std::string& whole_text);

  bool Read(const std::string& line);
  // Returns INVALID_ARGUMENT if the text shows that there are GPUs but identifies none of them.
  absl::Status Finish(v1::Machine& machine, PastedNotes& notes) const;

 private:
  struct Found {
    std::string name;
    // This is empty if the GPU is unknown.
    GpuMeanings meanings;

    bool operator==(const Found&) const = default;
  };

  bool ReadDriver(const std::string& line);
  bool ReadCapabilities(const std::string& line);
  bool ReadListing(const std::string& line);
  bool ReadNames(const std::string& line);
  void Add(const std::string& name, GpuMeanings meanings);
  // Returns why the GPU cannot be identified, or nothing if another line identifies it.
  std::optional<std::string> WhyUnidentified(const Found& gpu) const;

  const GpuNames names_;
  const bool has_smi_;
  std::vector<Found> found_;
  std::string driver_;
};

// Finds the platform, Python and glibc.
class PastedSystem {
 public:
  struct Distribution {
    std::unique_ptr<RE2> pattern;
    std::string glibc;
  };

  // Loads the distributions of the catalog's names/systems.toml. Returns INTERNAL if that file is missing or malformed.
  static absl::StatusOr<PastedSystem> Make();

  bool Read(const std::string& line);
  void Finish(v1::Machine& machine, PastedNotes& notes) const;

 private:
  explicit PastedSystem(const std::vector<Distribution>& distributions) : distributions_(distributions) {}

  bool ReadPlatform(const std::string& line);
  bool ReadDistribution(const std::string& line);

  const std::vector<Distribution>& distributions_;
  std::string architecture_;
  std::string other_system_;
  bool is_linux_ = false;
  std::vector<std::string> pythons_;
  std::string glibc_;
  // Of the distributions that the text names, this is the one with the oldest glibc.
  std::string distribution_;
  std::string distributions_glibc_;
  // os-release and lsb_release may give the name and the version on separate lines.
  std::string release_name_;
  std::string release_version_;
};

}  // namespace wheelfarm
