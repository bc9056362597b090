// Answers the questions of TensorFlow's configure script, and checks that it accepted the answers.
#pragma once

#include <absl/status/status.h>

#include <map>
#include <string>

#include "common/recipe/plan.h"

namespace wheelfarm {

using Environment = std::map<std::string, std::string>;

inline constexpr const char* kStubDirectory = "/build/stubs";

// Returns whether the build has its own virtual environment, for its pip requirements.
bool HasOwnPython(const v1::Spec& spec);

// Returns the package's name as it appears in a wheel's file name.
std::string DistributionName(const v1::Spec& spec);

// Returns an answer to every question, because configure's defaults depend on the machine.
Environment ConfigureVariables(const v1::Spec& spec, const ResolvedToolchain& toolchain);

// Returns the directories of the toolchain's CUDA libraries, each preceded by a colon.
std::string CudaLibraryPath(const ResolvedToolchain& toolchain);

// Returns the library path on which a release that links to the driver finds the stub, CUDA and cuDNN.
std::string StubLibraryPath(const ResolvedToolchain& toolchain);

// Returns the variables that a named config could override. They are passed to Bazel again, as its last flags.
Environment PinnedVariables(const v1::Spec& spec);

// configure replaces a value that it dislikes with a default, and still succeeds. This takes the text of the
// .tf_configure.bazelrc that it wrote, and returns FAILED_PRECONDITION with every difference from the spec.
absl::Status CompareConfiguration(absl::string_view bazelrc, const v1::Spec& spec, const ResolvedToolchain& toolchain);

}  // namespace wheelfarm
