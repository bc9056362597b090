// Helpers for reading the catalog's TOML, private to this folder. Each records a bad value in the table, as
// ConfigFile's getters do.
#pragma once

#include <string>
#include <vector>

#include "common/base/config_file.h"
#include "common/catalog/catalog.h"
#include "common/catalog/version.h"

namespace wheelfarm {

std::string ReadVersion(const ConfigFile& table, absl::string_view key, absl::string_view fallback = "");
std::string RequiredVersion(const ConfigFile& table, absl::string_view key, absl::string_view fallback = "");

// Returns the versions in ascending order.
std::vector<std::string> ReadVersions(const ConfigFile& table, absl::string_view key,
                                      const std::vector<std::string>& fallback = {});

VersionRange ReadRange(const ConfigFile& table, absl::string_view key);

// Adds a catalog file's [[toolchain]] and [[layer]] tables to the catalog, ahead of those from earlier files.
void ReadToolchainTables(const ConfigFile& file, const std::string& applies_to, Catalog& catalog);

// Adds a catalog file's [[official]] tables to the catalog, ahead of those from earlier files.
void ReadOfficialTables(const ConfigFile& file, const std::string& applies_to, Catalog& catalog);

}  // namespace wheelfarm
