// One index per variant: among the labels on one page pip takes the last in text order, whatever the machine.
#pragma once

#include <absl/status/statusor.h>

#include "common/http/server.h"
#include "coordinator/services/services.h"

namespace wheelfarm {

// `path` is LABEL/simple/, LABEL/simple/PACKAGE/, or LABEL/files/FILENAME with nothing, ".metadata" or
// ".provenance.json" after it.
absl::StatusOr<HttpResponse> ServePipIndex(const Services& farm, const Caller& caller, const HttpRequest& request,
                                           absl::string_view path);

}  // namespace wheelfarm
