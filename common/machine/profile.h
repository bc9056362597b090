// A profile is a file that describes a machine on which wheels must run.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// Describes this machine, with the python3 that is on PATH. Fails if there is an NVIDIA driver that does not work,
// since the profile would then miss the GPUs.
absl::StatusOr<v1::Machine> ProbeProfile(const Catalog& catalog);
v1::Machine ProbeProfileWithoutGpus(const Catalog& catalog);

// Returns whether the text names a system that is not Linux on x86-64, such as "macos".
bool NamesOtherSystem(const std::string& text);

// Returns whether a machine of the farm's may have that name. --for must not take it for anything else, such as a file.
bool IsMachineName(const std::string& text);

// Returns the profile as TOML that people may edit.
std::string FormatProfile(const v1::Machine& machine);

// Parses that TOML, a Machine message in JSON, or text that ParseToolOutput accepts. Returns INVALID_ARGUMENT with the
// name of the text or file and what is wrong with it.
absl::StatusOr<v1::Machine> ParseProfile(const std::string& text, const std::string& name, const Catalog& catalog);
absl::StatusOr<v1::Machine> ReadProfile(const fs::path& path, const Catalog& catalog);

}  // namespace wheelfarm
