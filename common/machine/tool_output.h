// Describes a machine from the output of common tools, or from what a person wrote about it.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// Accepts any mix of lscpu, /proc/cpuinfo, lshw, lspci, nvidia-smi, uname, os-release, the versions of Python and ldd,
// TensorFlow's log, and names of CPUs, GPUs and distributions. The machine's notes say what was and was not understood.
// Returns INVALID_ARGUMENT, starting with `name`, if nothing useful was found, or if there are GPUs and none of them
// can be identified.
absl::StatusOr<v1::Machine> ParseToolOutput(const std::string& text, const std::string& name, const Catalog& catalog);

}  // namespace wheelfarm
