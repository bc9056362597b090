// pip's simple index. Each variant has its own, because among the labels on one page pip takes the last in text order,
// whatever the machine.
#pragma once

#include <absl/status/statusor.h>

#include "common/http/server.h"
#include "coordinator/artifacts/wheel_repository.h"

namespace wheelfarm {

// `path` is LABEL/simple/, LABEL/simple/PACKAGE/, or LABEL/files/FILENAME with nothing, ".metadata" or
// ".provenance.json" after it.
absl::StatusOr<HttpResponse> ServePipIndex(const WheelRepository& repository, const Caller& caller,
                                           const HttpRequest& request, absl::string_view path);

}  // namespace wheelfarm
