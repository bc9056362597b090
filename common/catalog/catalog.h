// The catalog is what the farm knows about TensorFlow, CUDA, GPUs and CPUs. It is loaded from data/*.toml, whose keys
// docs/catalog.md describes, and does not change afterwards. Every list of versions here is in ascending order.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/catalog/version.h"
#include "wheelfarm/v1/inspection.pb.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// --tf and --sample build these projects.
inline constexpr const char* kDefaultProject = "tensorflow";
inline constexpr const char* kSampleProject = "sample";

// One release series, such as 2.8, and the versions that it was tested with.
struct Release {
  std::string latest;
  std::vector<std::string> pythons;
  std::string default_python;
  // The release has no lock file for any other Python.
  bool only_these_pythons = false;
  std::string numpy;
  std::string bazel;
  std::string oldest_bazel;
  std::string newest_bazel;
  // The release's source was not available to the catalog, so the checkout's .bazelversion overrides `bazel`.
  bool ask_checkout = false;
  std::string compiler;
  std::string compiler_version;
  std::string cuda;
  // This is empty if the release does not use cuDNN.
  std::string cudnn;
  // The exact versions that the release's Bazel build can download.
  std::vector<std::string> hermetic_cuda;
  std::vector<std::string> hermetic_cudnn;
};

// Something that the farm can build: TensorFlow, a fork of it, or the sample.
struct Project {
  std::string name;
  // The project whose rules apply to this one: its own name, or the name of the project that it is a fork of.
  std::string family;
  std::string package;
  std::string module;
  // Other package names under which its wheels may be imported into the farm.
  std::vector<std::string> other_packages;
  // Exactly one of `git` and `tree` is set.
  std::string git;
  fs::path tree;
  std::string default_release;
  v1::Needs needs;
  // The CPU features that its build rules use, whatever the request asks for.
  std::vector<std::string> min_isa;
  bool keras = false;
  // Its wheels use CUDA's shared libraries, which must be on the user's machine.
  bool shared_cuda = false;
  std::vector<Release> releases;

  // Returns the series that contains `version`, or null.
  const Release* FindRelease(absl::string_view version) const;
};

// The releases that a rule applies to.
struct ReleaseScope {
  // An empty name stands for every project.
  std::string project;
  VersionRange tf;

  bool AppliesTo(const Project& candidate, absl::string_view version) const;
};

// The builds that a rule applies to, which are those that meet every limit. A build that lacks a part does not meet a
// limit on that part.
struct BuildCondition {
  bool gpu = false;
  VersionRange cuda;
  VersionRange cudnn;
  // Any one of the build's capabilities meets this limit.
  VersionRange caps;
  VersionRange python;
  std::string compiler;
  VersionRange compiler_version;
  std::string feature_on;
  std::string feature_off;
  // The rule applies only if Bazel compiles NCCL.
  bool builds_nccl = false;
  // These name a CPU feature that the build must have, and one that it must lack.
  std::string with_isa;
  std::string without_isa;
};

// A part of the recipe that applies to some builds. A [[fix]] is an era that has a name and a reason.
struct Era {
  ReleaseScope scope;
  BuildCondition condition;
  v1::Recipe recipe;
  std::vector<std::string> pip_constraints;
  std::vector<std::string> pip_only_binary;
  std::string pip_extra;
  // Further NVIDIA packages for a CUDA wheel, in which {cuda} stands for the toolkit's major version.
  std::vector<std::string> cuda_packages;
  // The versions of glibc with which the unpatched source builds.
  std::string glibc_versions;
  v1::Fix fix;
  std::string why;
};

// A combination of choices that is known, or suspected, not to work.
struct Conflict {
  ReleaseScope scope;
  BuildCondition condition;
  // The flag that the user should change.
  std::string flag;
  // This is "refuse", "warn", or "note" for a remark that does not affect the plan's verdict.
  std::string verdict;
  bool patchable = true;
  std::string why;
};

// A --feature switch, as it works in some releases.
struct FeatureSwitch {
  ReleaseScope scope;
  std::string name;
  std::vector<std::string> aliases;
  bool on_by_default = false;
  // The feature cannot be switched.
  bool fixed = false;
  // The resolver may switch the feature to avoid a conflict, unless the request sets it.
  bool yields = false;
  // The feature exists only in CUDA builds.
  bool gpu = false;
  // The environment variable that passes the feature to configure, as 1 or 0.
  std::string variable;
  // The option that configure writes if, and only if, the feature is on.
  std::string written;
  std::vector<std::string> on_flags;
  std::vector<std::string> off_flags;
  std::string toolchain_part;
};

// A named config of the source's .bazelrc. At most one of `feature` and `advice` is set.
struct BazelConfig {
  ReleaseScope scope;
  // The config is another spelling of this feature switch, such as "gcp=off".
  std::string feature;
  // The config is refused, and this says what to do instead.
  std::string advice;
};

// One version of the CUDA toolkit.
struct Toolkit {
  // The capabilities that its nvcc compiles for, in ascending order.
  std::vector<int> caps;
  std::string newest_gcc;
  std::string newest_clang;
  std::string driver;
  // Drivers from this version up to `driver` run the toolkit's machine code, but not its PTX.
  std::string oldest_driver;
  // The shared libraries that TensorFlow opens, and the NVIDIA pip packages that contain them, if any exist.
  std::vector<std::string> libraries;
  std::vector<std::string> packages;
  // The versions of cuDNN's pip package for this toolkit.
  std::vector<std::string> cudnn_packages;
  // The versions of cuDNN that can be downloaded for this toolkit, each as major and minor.
  std::vector<std::string> cudnns;
};

// The GPUs that share a compute capability.
struct GpuKind {
  int capability = 0;
  std::string architecture;
  // A CUDA build that names no GPU gets code for this capability.
  bool by_default = false;
  std::vector<std::string> names;
  // The chips as lspci names them, such as "GM206".
  std::vector<std::string> chips;
};

// An instruction set extension, such as avx2.
struct CpuFeature {
  std::string cpuinfo;
  std::vector<std::string> aliases;
  std::vector<std::string> implies;
  // The first version of each compiler that has the feature's flag.
  std::string gcc;
  std::string clang;
};

// A root file system that the farm can prepare.
struct RootDefinition {
  // If `is_default`, the root is a default for these releases. Any release can ask for it by name.
  ReleaseScope scope;
  bool is_default = false;
  std::string name;
  // Exactly one of `image` and `folder` is set.
  std::string image;
  std::string folder;
  // The versions that the root has or can install, by part: "gcc", "python", "cuda" and so on.
  std::map<std::string, std::vector<std::string>> offers;
  // The versions of its clang that can compile CUDA code.
  VersionRange cuda_clang;
  std::vector<std::string> setup;
  // These commands run after `setup`, for each part that a build takes from the root.
  std::map<std::string, std::vector<std::string>> setup_by_part;
};

// Where some versions of a toolchain part can be obtained.
struct LayerSource {
  std::string part;
  // Either `version` or `versions` is set. With a range, the origin contains the placeholder {version}.
  std::string version;
  VersionRange versions;
  // The CUDA toolkits that the part is for.
  VersionRange cuda;
  v1::Origin origin;
};

// The wheels that a project's makers published for some releases, which all need the same of a machine.
struct OfficialWheels {
  std::string project;
  std::string package;
  // The Python versions of each release.
  std::map<std::string, std::vector<std::string>> pythons_by_release;
  v1::Requirements requirements;
  // The extra that installs their CUDA, or empty if they have none.
  std::string extra;
  // If the extra allows several versions of cuDNN, this is a requirement for the oldest.
  std::string oldest_cudnn;
  // The extra installs these libraries where the wheels do not look for them.
  std::vector<std::string> unfound_libraries;
};

struct Catalog {
  // Reads the .toml files that ship with the programs, and then `extra_files`. For a bad file it returns
  // INVALID_ARGUMENT, naming the file and line.
  static absl::StatusOr<Catalog> Load(const std::vector<fs::path>& extra_files = {});

  // Each of these returns null if nothing has that name.
  const Project* FindProject(absl::string_view name) const;
  const Project* ProjectOfPackage(absl::string_view package) const;
  const RootDefinition* FindRoot(absl::string_view name) const;

  // Returns the CPU features and all that they imply, sorted.
  std::vector<std::string> WithImpliedFeatures(std::vector<std::string> features) const;

  // Returns whether any GPU for x86-64 machines has this capability.
  bool HasGpuWith(int capability) const;

  std::vector<Project> projects;
  std::vector<OfficialWheels> official_wheels;
  std::vector<Era> eras;
  std::vector<Conflict> conflicts;
  std::vector<FeatureSwitch> features;
  std::multimap<std::string, BazelConfig> configs;
  std::map<std::string, Toolkit> toolkits;
  // The versions that the resolver tries or suggests, for "cuda", "cudnn", "python", "gcc", "clang" and "bazel".
  std::map<std::string, std::vector<std::string>> versions;
  // Both lists are in order of preference, with a later file's entries first.
  std::vector<RootDefinition> roots;
  std::vector<LayerSource> layer_sources;
  // The archives in NVIDIA's manifests that make up a toolkit.
  std::vector<std::string> cuda_components;
  std::vector<GpuKind> gpus;
  std::map<std::string, CpuFeature> cpu_features;
  // The CPU features of each -march name.
  std::map<std::string, std::vector<std::string>> cpus;
};

}  // namespace wheelfarm
