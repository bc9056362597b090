// Runs Python and pip on the user's machine.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/base/process.h"

namespace wheelfarm {

// Runs a program until it ends or `stop` is cancelled. Its output goes through the file "log" in `directory`.
absl::StatusOr<ProcessOutput> RunUntilStopped(const std::vector<std::string>& argv, const fs::path& directory,
                                              const CancellationToken& stop);

// Does the same, and returns ABORTED, with the last line of the program's output, unless the program exits with 0.
absl::Status RunQuietly(const std::vector<std::string>& argv, const fs::path& directory, const CancellationToken& stop);

// Creates a virtual environment under `directory`, which sees the packages of its Python, and returns its interpreter.
// If `python` is empty, it uses the one on PATH that has `version`.
absl::StatusOr<fs::path> CreateVenv(const std::string& python, const std::string& version, const fs::path& directory,
                                    const CancellationToken& stop);

}  // namespace wheelfarm
