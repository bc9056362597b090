// Reads matrix files, which docs/machines-and-matrices.md describes.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/base/config_file.h"
#include "common/base/files.h"
#include "common/catalog/catalog.h"
#include "common/matrix/request_args.h"

namespace wheelfarm {

// One request of a matrix.
struct MatrixCell {
  // The flags that tell this cell from the others, as they would be typed.
  std::string title;
  RequestArgs args;
};

// Returns every combination of the file's values that is not excluded. Returns INVALID_ARGUMENT for a mistake in the
// file, and FAILED_PRECONDITION, before expanding anything, if it has more than kMaxCells cells or exclusions.
absl::StatusOr<std::vector<MatrixCell>> ReadMatrix(const fs::path& path);
absl::StatusOr<std::vector<MatrixCell>> ParseMatrix(const ConfigFile& file, const std::string& name,
                                                    const Catalog& catalog);

}  // namespace wheelfarm
