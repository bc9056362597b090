// Works out from the facts why an installed TensorFlow crashes, ignores the GPU or is slow. This is a pure function.
#pragma once

#include <optional>

#include "cli/doctor/installation.h"
#include "wheelfarm/v1/command.pb.h"
#include "wheelfarm/v1/request.pb.h"

namespace wheelfarm {

struct Examination {
  // The report has no `command` yet.
  v1::DoctorReport report;
  // If another wheel would help, this asks for one.
  std::optional<v1::Request> wanted;
};

absl::StatusOr<Examination> DiagnoseInstallation(const InstalledTensorFlow& installed, const Catalog& catalog);

}  // namespace wheelfarm
