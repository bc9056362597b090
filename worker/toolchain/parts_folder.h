// The folder in which an administrator puts parts of toolchains.
#pragma once

#include <optional>

#include "common/base/files.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {

// The part and version come from the entry's name: "nccl-2.2.12", or the name under which its maker publishes it. Any
// other entry can only be a root. The key changes when a file in it does. Nothing for a hidden file, a checksum, a
// signature or an unfinished download.
std::optional<v1::Layer> FolderLayer(const fs::path& entry);

}  // namespace wheelfarm
