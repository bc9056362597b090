// Builds a wheel again from what its provenance records.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "cli/workflow/farm_session.h"

namespace wheelfarm {

// Returns the call that submits the rebuild, which refers to `farm`. `target` is a provenance file, or a wheel's id or
// file name. A farm that has the wheel repeats its exact spec. Any other farm is sent the provenance's request, and
// this function uploads the provenance's patches to it.
absl::StatusOr<SubmitFunction> PrepareRebuild(const std::string& target, const FarmSession& farm);

}  // namespace wheelfarm
