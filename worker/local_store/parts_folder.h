// The folder in which an administrator puts parts of toolchains.
#pragma once

#include <optional>

#include "common/base/files.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {

// Returns the layer for an entry of the folder. Its part and version come from the entry's name, which is like
// "nccl-2.2.12" or is the vendor's own file name. Any other entry can only be a root. The key changes whenever a file
// in the entry does. Returns nothing for a hidden file, a checksum, a signature or an unfinished download.
std::optional<v1::Layer> FolderLayer(const fs::path& entry);

}  // namespace wheelfarm
