// A machine, from what its usual tools print and what people say of it.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// Takes any mix of lscpu, /proc/cpuinfo, lshw, lspci, nvidia-smi, uname, os-release, Python's and ldd's versions,
// TensorFlow's log, and names of CPUs, GPUs and distributions. The machine's notes say what was read and what was not.
// INVALID_ARGUMENT, starting with `name`, if nothing of use was read, or if there is a GPU and none can be told.
absl::StatusOr<v1::Machine> ParseToolOutput(const std::string& text, const std::string& name, const Catalog& catalog);

}  // namespace wheelfarm
