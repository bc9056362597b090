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

// From this one on, the fetch step logs what its rules download, and the repository cache may be read-only.
inline constexpr const char* kFirstBazelWithFetchLog = "0.24";

// What a checkout says of itself. The boundaries between eras are soft, so this beats the catalog.
struct Checkout {
  // From the output of the step that asks.
  static Checkout Parse(absl::string_view answer);

  std::set<std::string> packaging_targets;
  std::set<std::string> configs;
  // From its .bazelversion; empty if that names no release.
  std::string bazel;
  // What its wheel will require; empty if that cannot be read.
  std::vector<std::string> requirements;
};

// What a worker knows and a spec does not.
struct ResolvedToolchain {
  // For showing a plan: each of these as a word in <angle brackets>.
  static ResolvedToolchain Unknown(const v1::Spec& spec);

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
  std::string glibc;
  std::string cache_url;
  // How many compiles may run at once.
  std::string jobs;
  // Absent until the source is there.
  std::optional<Checkout> checkout;
  // kArchiveDirectory has archives for Bazel to take.
  bool has_remade_archives = false;
};

// Where the download proxy lets a step go. The lab's private hosts count as allowed.
enum class NetworkPolicy { kNowhere, kAllowedHosts, kPublicWeb };

struct Step {
  enum class Output {
    kOnlyLogged,
    // For Checkout::Parse. The later steps are then to be planned again.
    kCheckout,
    // For CompareConfiguration.
    kConfiguration,
    // All that the build downloads is there after this step. A preflight ends with it.
    kFetched,
  };

  std::string name;
  std::vector<std::string> argv;
  NetworkPolicy network = NetworkPolicy::kNowhere;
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

Plan MakePlan(const v1::Spec& asked, const ResolvedToolchain& site);

// Whether the build downloads the Bazel that its checkout names, in place of the toolchain's.
bool UsesCheckoutsBazel(const v1::Spec& spec, const ResolvedToolchain& site);

// What pip is given so that it compiles none of Spec.pip_only_binary.
std::vector<std::string> OnlyBinaryOptions(const v1::Spec& spec);

// The command that makes a virtual environment, less its options and its directory.
std::vector<std::string> NewEnvironment(const ResolvedToolchain& site);

// What pip must be upgraded to, to read today's wheel tags; "pip" for a Python that has no such one.
std::string NewerPip(const std::string& python);

// Runs one of the worker's scripts.
std::vector<std::string> Script(absl::string_view name, const std::vector<std::string>& arguments = {});

// Where a sandbox sees one of its input files.
std::string Input(absl::string_view name);

// Makes the toolkit's stub loadable as the driver, on StubLibraryPath.
Step LibcudaStubStep(const std::string& name, const ResolvedToolchain& site);

}  // namespace wheelfarm
