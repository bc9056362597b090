#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>

#include "cli/farm_access.h"

namespace wheelfarm {

// Returns the call that has a wheel built again. `subject` is a provenance file, or a wheel's id or file name. A farm
// that has the wheel repeats its exact spec. Another is sent the provenance's patches and request.
absl::StatusOr<std::function<absl::StatusOr<v1::SubmitResponse>()>> PrepareRebuild(const std::string& subject,
                                                                                   const FarmAccess& farm);

}  // namespace wheelfarm
