// Matrix files, which docs/machines-and-matrices.md describes.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "cli/spec_flags.h"
#include "common/base/files.h"

namespace wheelfarm {

struct MatrixCell {
  // Its values on the axes, as flags.
  std::string title;
  SpecFlags flags;
};

// Every combination that is not excluded. FAILED_PRECONDITION past the limit, before any is made.
absl::StatusOr<std::vector<MatrixCell>> ReadMatrix(const fs::path& path);

}  // namespace wheelfarm
