#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/files.h"
#include "wheelfarm/v1/command.pb.h"

namespace wheelfarm {

// Makes a CA in `directory` unless it has one, and from that a new certificate for the coordinator. It is for `hosts`,
// the names in the one that it replaces, and this machine's own.
absl::StatusOr<v1::Certificates> MakeCertificates(const fs::path& directory, const std::vector<std::string>& hosts);

}  // namespace wheelfarm
