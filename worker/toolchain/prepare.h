#pragma once

#include <absl/status/statusor.h>

#include "worker/attempt_context.h"

namespace wheelfarm {

// Returns the layer's directory: from the shelf, or else from the farm, or else prepared from the first of its origins
// that works and then given to the farm. A build failure if none does.
absl::StatusOr<Shelf::Item> ObtainLayer(const AttemptContext& context, const v1::Layer& layer);

}  // namespace wheelfarm
