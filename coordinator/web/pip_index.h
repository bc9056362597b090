// One PEP 503 index per variant: among the labels on one page pip takes the last in text order, whatever the machine.
#pragma once

#include <absl/status/statusor.h>

#include "common/http/server.h"
#include "coordinator/farm.h"

namespace wheelfarm {

// `path` is LABEL/simple/, LABEL/simple/PACKAGE/ or LABEL/files/FILENAME.
absl::StatusOr<HttpResponse> ServePipIndex(const Farm& farm, absl::string_view path);

// Sets the wheel's index_url and pip_command.
void AddPipLinks(const std::string& public_url, v1::Wheel& wheel);

}  // namespace wheelfarm
