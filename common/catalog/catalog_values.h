// The kinds of value that the catalog's tables share. Each notes a bad one in the table, as Settings does.
#pragma once

#include <string>
#include <vector>

#include "common/base/config_file.h"
#include "common/catalog/version.h"

namespace wheelfarm {

std::string ReadVersion(const ConfigFile& table, absl::string_view key, absl::string_view fallback = "");
std::string RequiredVersion(const ConfigFile& table, absl::string_view key, absl::string_view fallback = "");

// Ascending.
std::vector<std::string> ReadVersions(const ConfigFile& table, absl::string_view key,
                                      const std::vector<std::string>& fallback = {});

VersionRange ReadRange(const ConfigFile& table, absl::string_view key);

}  // namespace wheelfarm
