// From what a person typed to one spelling of it.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "common/spec/capability.h"
#include "common/spec/catalog.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// Still partial: an empty or absent field was not given.
struct ParsedRequest {
  bool sample = false;
  std::string tf;
  // Present and empty for "none".
  std::optional<std::string> cuda;
  // Ascending, each number once.
  std::vector<Capability> caps;
  // With implied features. Present and empty for "none".
  std::optional<std::vector<std::string>> isa;
  std::string python;
  std::string bazel;
  std::string compiler;
  std::string compiler_version;
  std::string toolchain;
};

// INVALID_ARGUMENT names the first field that cannot be read, and how to write it.
absl::StatusOr<ParsedRequest> ParseRequest(const v1::Request& request, const Catalog& catalog);

}  // namespace wheelfarm
