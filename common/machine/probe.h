// Finding out what this machine has.
#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/catalog/catalog.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// Cores that this process may use, memory within its control group's limit, and CPU features.
v1::Machine ProbeCpuAndMemory(const Catalog& catalog);

// Adds the GPUs and the driver, from nvidia-smi. A machine without that program has none, which is OK.
absl::Status ProbeGpus(const Catalog& catalog, v1::Machine& machine);

int64_t FreeDiskMb(const fs::path& directory);

// The catalog's features that the text of /proc/cpuinfo shows.
std::vector<std::string> ParseCpuFeatures(absl::string_view cpuinfo, const Catalog& catalog);

// Takes nvidia-smi's rows of name, memory, driver, capability if the driver knows it, and UUID.
void ParseGpus(absl::string_view rows, const Catalog& catalog, v1::Machine& machine);

}  // namespace wheelfarm
