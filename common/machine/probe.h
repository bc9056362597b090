// Finds out what hardware this machine has.
#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/catalog/catalog.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// Returns the cores that this process may use, the memory within its control group's limit, and the CPU's features.
v1::Machine ProbeCpuAndMemory(const Catalog& catalog);

// Adds the GPUs and the driver that nvidia-smi reports. A machine without nvidia-smi has no GPUs, which is not an
// error.
absl::Status ProbeGpus(const Catalog& catalog, v1::Machine& machine);

int64_t FreeDiskMb(const fs::path& directory);

// Returns those of the catalog's CPU features that the text of /proc/cpuinfo lists.
std::vector<std::string> ParseCpuFeatures(absl::string_view cpuinfo, const Catalog& catalog);

// Parses nvidia-smi's rows of name, memory, driver, capability (if the driver knows it) and UUID.
void ParseGpus(absl::string_view rows, const Catalog& catalog, v1::Machine& machine);

}  // namespace wheelfarm
