#pragma once

#include <string>

#include "common/base/settings.h"
#include "common/spec/catalog.h"

namespace wheelfarm {

// Adds a catalog file's [[toolchain]] and [[layer]] tables, ahead of those of earlier files.
void ReadToolchainTables(const Settings& file, const std::string& applies_to, Catalog& catalog);

}  // namespace wheelfarm
