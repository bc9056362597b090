// The exact environment and commands that turn a spec into a wheel.
#pragma once

#include <absl/strings/string_view.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// What a checkout says of itself. The boundaries between eras are soft, so this beats the catalog.
struct Checkout {
  // From the output of the step that asks.
  static Checkout Parse(absl::string_view answer);

  std::set<std::string> packaging_targets;
  std::set<std::string> configs;
};

// What a worker knows and a spec does not.
struct BuildSite {
  // For showing a plan: each of these as a word in <angle brackets>.
  static BuildSite Unknown(const v1::Spec& spec);

  std::string python;
  // "venv" or "virtualenv".
  std::string venv_module;
  std::string gcc;
  // With links followed, as later releases' configure writes it.
  std::string real_gcc;
  std::string clang;
  std::string cuda;
  std::string cudnn;
  std::string nccl;
  std::string tensorrt;
  std::string mpi;
  std::string bazel_version;
  std::string cache_url;
  // How many compiles may run at once.
  std::string jobs;
  // Absent until the source is there.
  std::optional<Checkout> checkout;
};

struct Step {
  enum class Output {
    kOnlyLogged,
    // For Checkout::Parse. The later steps are then to be planned again.
    kCheckout,
    // For CompareConfiguration.
    kConfiguration,
  };

  std::string name;
  std::vector<std::string> argv;
  // The download proxy is open while it runs.
  bool downloads = false;
  Output output = Output::kOnlyLogged;
};

struct Plan {
  // Run first, in a sandbox of their own. They leave patched copies of the toolchain's files in the output directory.
  std::vector<Step> toolchain_steps;
  std::map<std::string, std::string> environment;
  // Run in order in one directory, which starts empty. They leave one wheel in the output directory.
  std::vector<Step> steps;
  // False for a Bazel too old for the shared cache.
  bool cached = false;
};

Plan MakePlan(const v1::Spec& asked, const BuildSite& site);

// Makes the toolkit's stub loadable as the driver, on StubLibraryPath.
Step LibcudaStubStep(const std::string& name, const BuildSite& site);

}  // namespace wheelfarm
