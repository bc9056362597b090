#pragma once

#include <string>

#include "common/base/config_file.h"
#include "common/catalog/catalog.h"

namespace wheelfarm {

// Adds a catalog file's [[toolchain]] and [[layer]] tables to the catalog, ahead of those from earlier files.
void ReadToolchainTables(const ConfigFile& file, const std::string& applies_to, Catalog& catalog);

}  // namespace wheelfarm
