// What is known about TensorFlow, CUDA, GPUs and CPUs. It is data: catalog/*.toml, which docs/catalog.md describes.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/catalog/version.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// The projects that --tf and --sample build.
inline constexpr const char* kDefaultProject = "tensorflow";
inline constexpr const char* kSampleProject = "sample";

// One series, such as 2.8, with the versions that it was tested with.
struct Release {
  std::string latest;
  // Ascending.
  std::vector<std::string> pythons;
  std::string default_python;
  // No other Python has a lock file.
  bool only_these_pythons = false;
  std::string numpy;
  std::string bazel;
  std::string oldest_bazel;
  std::string newest_bazel;
  // Its source could not be read, so its checkout has the last word on Bazel.
  bool ask_checkout = false;
  std::string compiler;
  std::string compiler_version;
  std::string cuda;
  // Empty if it has no use for cuDNN.
  std::string cudnn;
  // The exact versions that its Bazel can download, ascending.
  std::vector<std::string> hermetic_cuda;
  std::vector<std::string> hermetic_cudnn;
};

struct Project {
  std::string name;
  // The project whose rules it follows: its own name, or that of the project it is a fork of.
  std::string family;
  std::string package;
  std::string module;
  // Other names under which its wheels may be imported.
  std::vector<std::string> other_packages;
  // One of these is set.
  std::string git;
  fs::path tree;
  std::string default_release;
  v1::Needs needs;
  // CPU features that its build rules use whatever is asked for.
  std::vector<std::string> min_isa;
  bool keras = false;
  // Its wheels use CUDA's shared libraries, which must be on the user's machine.
  bool shared_cuda = false;
  // Ascending.
  std::vector<Release> releases;

  // The series that holds `version`, or null.
  const Release* FindRelease(absl::string_view version) const;
};

// The releases that a rule is for.
struct Scope {
  // Empty for all.
  std::string project;
  VersionRange tf;

  bool Holds(const Project& candidate, absl::string_view version) const;
};

// The builds that a rule is for: those that meet every limit. A limit on a part that a build lacks is not met.
struct Condition {
  bool gpu = false;
  VersionRange cuda;
  VersionRange cudnn;
  // Met by any one capability.
  VersionRange caps;
  VersionRange python;
  std::string compiler;
  VersionRange compiler_version;
  std::string feature_on;
  std::string feature_off;
  // Bazel compiles NCCL.
  bool builds_nccl = false;
  // A CPU feature that the build has, and one that it lacks.
  std::string with_isa;
  std::string without_isa;
};

// A part of the recipe for some builds. A [[fix]] is one with a name and a reason.
struct Era {
  Scope scope;
  Condition condition;
  v1::Recipe recipe;
  std::vector<std::string> pip_constraints;
  std::vector<std::string> pip_only_binary;
  std::string pip_extra;
  // More of NVIDIA's packages for a CUDA wheel, with {cuda} for the toolkit's major version.
  std::vector<std::string> cuda_packages;
  // A limit of the unpatched source on the toolchain's glibc.
  std::string glibc_versions;
  v1::Fix fix;
  std::string why;
};

struct Conflict {
  Scope scope;
  Condition condition;
  // The flag to change.
  std::string flag;
  // "refuse", "warn", or "note" for what does not bear on the verdict.
  std::string verdict;
  bool patchable = true;
  std::string why;
};

// A switch, as it works in some releases.
struct Feature {
  Scope scope;
  std::string name;
  std::vector<std::string> aliases;
  bool on_by_default = false;
  // It cannot be switched.
  bool fixed = false;
  // The farm may switch it to avoid a conflict, unless it was asked for.
  bool yields = false;
  // It exists only in CUDA builds.
  bool gpu = false;
  // Given to configure as 1 or 0.
  std::string variable;
  // What configure writes if, and only if, it is on.
  std::string written;
  std::vector<std::string> on_flags;
  std::vector<std::string> off_flags;
  std::string toolchain_part;
};

// A named config of the source's .bazelrc. At most one of the last two is set.
struct Config {
  Scope scope;
  // It is another way to say this, such as "gcp=off".
  std::string feature;
  // It is never passed, and this is what to do instead.
  std::string advice;
};

struct Toolkit {
  // Ascending.
  std::vector<int> caps;
  std::string newest_gcc;
  std::string newest_clang;
  std::string driver;
  // An older driver from this one on runs its machine code, though not its PTX.
  std::string oldest_driver;
  // The shared libraries that TensorFlow opens, and NVIDIA's pip packages that have them; none if there are no such.
  std::vector<std::string> libraries;
  std::vector<std::string> packages;
  // The versions of cuDNN's pip package for it, ascending.
  std::vector<std::string> cudnn_packages;
  // The cuDNNs that can be downloaded for it, by major and minor version.
  std::vector<std::string> cudnns;
};

struct GpuKind {
  int capability = 0;
  std::string architecture;
  // A CUDA build that names no GPU gets code for it.
  bool by_default = false;
  std::vector<std::string> names;
  // As lspci names them, such as "GM206".
  std::vector<std::string> chips;
};

struct CpuFeature {
  std::string cpuinfo;
  std::vector<std::string> aliases;
  std::vector<std::string> implies;
  // The first versions that have its flag.
  std::string gcc;
  std::string clang;
};

// A root file system that the farm can prepare.
struct RootDefinition {
  // Where it is a default, if it is one. It can be asked for by name anywhere.
  Scope scope;
  bool is_default = false;
  std::string name;
  // One of these is set.
  std::string image;
  std::string folder;
  // The versions that it has or can install, ascending, by part: "gcc", "python", "cuda" and so on.
  std::map<std::string, std::vector<std::string>> offers;
  // Those of its clangs that can compile CUDA code.
  VersionRange cuda_clang;
  std::vector<std::string> setup;
  // Run after those, for the parts that are taken from it.
  std::map<std::string, std::vector<std::string>> setup_by_part;
};

// Where some versions of a part can be had.
struct LayerSource {
  std::string part;
  // One of these says which. With a range, the origin has {version} in it.
  std::string version;
  VersionRange versions;
  // The toolkits that it is for.
  VersionRange cuda;
  v1::Origin origin;
};

struct Catalog {
  // Reads the .toml files that ship with the programs, then `extra_files`. INVALID_ARGUMENT names the file and line.
  static absl::StatusOr<Catalog> Load(const std::vector<fs::path>& extra_files = {});

  // Null if there is none.
  const Project* FindProject(absl::string_view name) const;
  const Project* ProjectOfPackage(absl::string_view package) const;
  const RootDefinition* FindRoot(absl::string_view name) const;

  // Sorted, with everything that they imply.
  std::vector<std::string> WithImpliedFeatures(std::vector<std::string> features) const;

  // Whether a GPU for x86-64 machines has this capability.
  bool HasGpuWith(int capability) const;

  std::vector<Project> projects;
  std::vector<Era> eras;
  std::vector<Conflict> conflicts;
  std::vector<Feature> features;
  std::multimap<std::string, Config> configs;
  std::map<std::string, Toolkit> toolkits;
  // The versions worth trying or naming, ascending, of "cuda", "cudnn", "python", "gcc", "clang" and "bazel".
  std::map<std::string, std::vector<std::string>> versions;
  // Both in order of preference: a later file's come first.
  std::vector<RootDefinition> roots;
  std::vector<LayerSource> layer_sources;
  // The archives of NVIDIA's manifests that make a toolkit.
  std::vector<std::string> cuda_components;
  std::vector<GpuKind> gpus;
  std::map<std::string, CpuFeature> cpu_features;
  // The features of each -march name.
  std::map<std::string, std::vector<std::string>> cpus;
};

}  // namespace wheelfarm
