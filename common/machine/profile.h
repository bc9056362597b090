// A machine that wheels must run on, as a file.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

// With the python3 on PATH. An error if there is an NVIDIA driver that does not work, since the GPUs would be missed.
absl::StatusOr<v1::Machine> ProfileOfThisMachine(const Catalog& catalog);

// TOML that people may edit.
std::string ProfileText(const v1::Machine& machine);

// Takes that, the message as JSON, or text as ParseToolOutput does. INVALID_ARGUMENT names the text or file, and
// what is wrong with it.
absl::StatusOr<v1::Machine> ParseProfile(const std::string& text, const std::string& name, const Catalog& catalog);
absl::StatusOr<v1::Machine> ReadProfile(const fs::path& path, const Catalog& catalog);

}  // namespace wheelfarm
