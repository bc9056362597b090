// Plans the exact environment and commands that turn a spec into a wheel.
#pragma once

#include <absl/strings/string_view.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// From this version of Bazel on, the fetch step logs what its rules download, and the repository cache may be
// read-only.
inline constexpr const char* kFirstBazelWithFetchLog = "0.24";

// What a checkout says about itself. The boundaries between eras are inexact, so this overrides the catalog.
struct Checkout {
  // Parses the output of ask_checkout.sh.
  static Checkout Parse(absl::string_view answer);

  std::set<std::string> packaging_targets;
  std::set<std::string> configs;
  // The version in its .bazelversion, or empty if that file names no release.
  std::string bazel;
  // The packages that its wheel will require, or none if they cannot be read.
  std::vector<std::string> requirements;
};

// The paths, versions and limits that a worker knows and a spec does not.
struct ResolvedToolchain {
  // Returns a toolchain whose values are placeholders in <angle brackets>, for showing a plan.
  static ResolvedToolchain Unknown(const v1::Spec& spec);

  std::string python;
  // This is "venv" or "virtualenv".
  std::string venv_module;
  std::string gcc;
  // The path of gcc with links resolved, as the configure of later releases writes it.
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
  // If this is set, compiles go to that server for remote execution, which is then the cache too. `jobs` limits what
  // runs locally, and `remote_jobs` everything.
  std::string executor_url;
  std::string remote_jobs;
  // This is absent until the source has been checked out.
  std::optional<Checkout> checkout;
  // kArchiveDirectory contains archives that Bazel should use.
  bool has_remade_archives = false;
};

// The hosts that the download proxy lets a step reach. A site's configured private hosts count as allowed.
enum class NetworkPolicy { kNoNetwork, kAllowedHosts, kPublicWeb };

// One command of a build.
struct BuildStep {
  // What the worker does with the step's output, besides logging it.
  enum class Output {
    kOnlyLogged,
    // The output goes to Checkout::Parse, and the later steps must then be planned again.
    kCheckout,
    // The output goes to CompareConfiguration.
    kConfiguration,
    // After this step the build has downloaded everything. A preflight ends here.
    kFetched,
  };

  std::string name;
  std::vector<std::string> argv;
  NetworkPolicy network = NetworkPolicy::kNoNetwork;
  Output output = Output::kOnlyLogged;
};

struct BuildPlan {
  // These run first, in their own sandbox. They leave patched copies of the toolchain's files in the output directory.
  std::vector<BuildStep> toolchain_steps;
  std::map<std::string, std::string> environment;
  // These run in order in one directory, which starts empty. They leave one wheel in the output directory.
  std::vector<BuildStep> steps;
  // This is false if Bazel is too old to use the shared cache.
  bool cached = false;
};

BuildPlan MakeBuildPlan(const v1::Spec& requested, const ResolvedToolchain& toolchain);

// Returns whether the plan can use an `executor_url`. That needs Bazel 4, and no flag of the user's that decides where
// or how many actions run.
bool CanExecuteRemotely(const v1::Spec& spec, const ResolvedToolchain& toolchain);

// Returns whether the build downloads the Bazel that its checkout names, instead of using the toolchain's.
bool UsesCheckoutsBazel(const v1::Spec& spec, const ResolvedToolchain& toolchain);

// Returns the options that stop pip from compiling any package in Spec.pip_only_binary.
std::vector<std::string> OnlyBinaryOptions(const v1::Spec& spec);

// Returns the command that creates a virtual environment, without its options and its directory.
std::vector<std::string> VenvCommand(const ResolvedToolchain& toolchain);

// Returns the requirement for a pip that reads current wheel tags, or just "pip" if that Python has no such pip.
std::string PipUpgradeRequirement(const std::string& python);

// Returns the command that runs one of the worker's scripts.
std::vector<std::string> ScriptCommand(absl::string_view name, const std::vector<std::string>& arguments = {});

// Returns the path at which a sandbox sees one of its input files.
std::string SandboxInputPath(absl::string_view name);

// Returns a step that makes the toolkit's stub loadable as the driver, on StubLibraryPath.
BuildStep LibcudaStubStep(const std::string& name, const ResolvedToolchain& toolchain);

}  // namespace wheelfarm
