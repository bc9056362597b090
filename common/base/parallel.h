// Runs work on several threads.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <cstddef>

namespace wheelfarm {

// Returns the number of cores that this process may use.
int UsableCores();

// Calls `work` with each index below `count`, lowest first, on one thread for each core, up to 16. After an error it
// starts no more calls, and returns the error of the lowest index.
absl::Status ForEachInParallel(std::size_t count, absl::FunctionRef<absl::Status(std::size_t)> work);

}  // namespace wheelfarm
