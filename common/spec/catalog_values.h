// The kinds of value that the catalog's tables share. Each notes a bad one in the table, as Settings does.
#pragma once

#include <string>
#include <vector>

#include "common/base/settings.h"
#include "common/spec/version.h"

namespace wheelfarm {

std::string ReadVersion(const Settings& table, absl::string_view key, absl::string_view fallback = "");
std::string RequiredVersion(const Settings& table, absl::string_view key, absl::string_view fallback = "");

// Ascending.
std::vector<std::string> ReadVersions(const Settings& table, absl::string_view key,
                                      const std::vector<std::string>& fallback = {});

VersionRange ReadRange(const Settings& table, absl::string_view key);

}  // namespace wheelfarm
