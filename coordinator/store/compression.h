// zstd streams, in constant memory.
#pragma once

#include <absl/status/status.h>

#include "common/base/files.h"

namespace wheelfarm {

absl::Status Compress(const Fd& file, ByteSink sink);

// DATA_LOSS if the file is damaged or cut short.
absl::Status Decompress(const Fd& file, ByteSink sink);

}  // namespace wheelfarm
