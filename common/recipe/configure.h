// The answers to TensorFlow's configure, and the check that it took them.
#pragma once

#include <absl/status/status.h>

#include <map>
#include <string>

#include "common/recipe/plan.h"

namespace wheelfarm {

using Environment = std::map<std::string, std::string>;

inline constexpr const char* kStubDirectory = "/build/stubs";

// Whether the build has a virtual environment of its own, for its pip requirements.
bool HasOwnPython(const v1::Spec& spec);

// The package's name as a wheel's file name has it.
std::string WheelName(const v1::Spec& spec);

// Every question gets an answer, because configure's defaults depend on the machine.
Environment ConfigureVariables(const v1::Spec& spec, const ResolvedToolchain& site);

// The directories of the toolchain's CUDA libraries, each after a colon.
std::string CudaLibraryPath(const ResolvedToolchain& site);

// Where a release that links to the driver finds the stub, CUDA and cuDNN.
std::string StubLibraryPath(const ResolvedToolchain& site);

// Those of them that a named config can override. They are given again, last, to Bazel.
Environment PinnedVariables(const v1::Spec& spec);

// configure replaces a value that it dislikes with a default, and succeeds. This takes the text of the
// .tf_configure.bazelrc that it wrote, and returns FAILED_PRECONDITION with every difference from the spec.
absl::Status CompareConfiguration(absl::string_view bazelrc, const v1::Spec& spec, const ResolvedToolchain& site);

}  // namespace wheelfarm
