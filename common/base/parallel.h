#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <cstddef>

namespace wheelfarm {

// The cores that this process may use.
int UsableCores();

// Calls `work` with each index below `count`, lowest first, on a thread for each core up to 16. No more are started
// after an error, and that of the lowest index is returned.
absl::Status ForEachInParallel(std::size_t count, absl::FunctionRef<absl::Status(std::size_t)> work);

}  // namespace wheelfarm
