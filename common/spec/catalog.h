// What is known about TensorFlow, CUDA, GPUs and CPUs. It is data: see catalog/*.toml.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// One series, such as 2.8.
struct Release {
  std::string latest;
  // Ascending.
  std::vector<std::string> pythons;
  std::string default_python;
  std::string bazel;
  std::string oldest_bazel;
  std::string newest_bazel;
  std::string compiler;
  std::string cuda;
  std::string cudnn;
  // Set where Bazel downloads CUDA and cuDNN.
  std::string hermetic_cudnn;
  std::vector<std::string> pip_constraints;
};

struct Project {
  std::string package;
  std::string module;
  // Other names under which its wheels may be imported.
  std::vector<std::string> other_packages;
  bool sample = false;
  // One of these is set.
  std::string git;
  fs::path tree;
  std::string default_release;
  std::vector<std::string> environment;
  v1::Needs needs;
  // Ascending.
  std::vector<Release> releases;

  // The series that holds `version`, or null.
  const Release* FindRelease(absl::string_view version) const;
};

struct Era {
  std::string from;
  std::string until;
  v1::Recipe recipe;
};

struct CudaRelease {
  std::vector<int> caps;
  int newest_gcc = 0;
  std::string hermetic;
};

struct CpuFeature {
  std::string cpuinfo;
  std::vector<std::string> implies;
};

struct Catalog {
  // Reads the .toml files that ship with the programs, then `extra_files`. A later project, toolkit, GPU or CPU
  // feature replaces an earlier one of the same name.
  static absl::StatusOr<Catalog> Load(const std::vector<fs::path>& extra_files = {});

  // What a request builds: the last project loaded that is, or is not, a sample. Null if there is none.
  const Project* ProjectToBuild(bool sample) const;
  const Project* ProjectOfPackage(absl::string_view package) const;

  // Sorted, with everything that they imply.
  std::vector<std::string> WithImpliedFeatures(std::vector<std::string> features) const;

  std::vector<Project> projects;
  std::vector<Era> eras;
  std::map<std::string, CudaRelease> cuda;
  std::map<std::string, CpuFeature> cpu_features;
  // By name, without a leading "NVIDIA ".
  std::map<std::string, std::string> gpu_capabilities;
};

}  // namespace wheelfarm
