#pragma once

#include <string>

#include "common/base/config_file.h"
#include "common/catalog/catalog.h"

namespace wheelfarm {

// Adds a catalog file's [[toolchain]] and [[layer]] tables, ahead of those of earlier files.
void ReadToolchainTables(const ConfigFile& file, const std::string& applies_to, Catalog& catalog);

}  // namespace wheelfarm
