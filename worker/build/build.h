#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "wheelfarm/v1/machine.pb.h"
#include "worker/build/logged_sandbox.h"

namespace wheelfarm {

// The name of a stored source tree in the attempt's input directory.
inline constexpr const char* kSourceArchive = "source.tar";

// As many compiles as there are cores and memory for.
int ParallelJobs(const v1::Machine& machine, const v1::Needs& needs);

// Runs the spec's plan in one sandbox, moves the wheel to `destination`, and removes the rest.
absl::Status BuildWheel(const AttemptContext& context, const std::string& cache_url, int jobs,
                        const fs::path& destination);

}  // namespace wheelfarm
