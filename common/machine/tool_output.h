// A machine, from what its usual tools print.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/spec/catalog.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

bool IsToolOutput(const std::string& text);

// Takes any of these, in any order and with prompts between: lscpu, /proc/cpuinfo, nvidia-smi (plain, -L or -q),
// python3 --version and ldd --version. INVALID_ARGUMENT, starting with `name`, if a part is cut short or shows a fault.
absl::StatusOr<v1::Machine> ParseToolOutput(const std::string& text, const std::string& name, const Catalog& catalog);

}  // namespace wheelfarm
