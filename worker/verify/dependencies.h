#pragma once

#include <string>
#include <vector>

#include "worker/attempt_context.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

// Installs what the wheel will require before it is compiled, and has the farm keep that for its checks. A build
// failure if pip cannot; an index that gives no answer is only noted.
absl::Status ResolveDependencies(const AttemptContext& context, const ProbedToolchain& toolchain,
                                 std::vector<std::string> requirements);

}  // namespace wheelfarm
