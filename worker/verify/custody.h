// How a wheel comes to the checks: labelled, and safe in the farm's store.
#pragma once

#include <absl/status/statusor.h>

#include "common/wheel/wheel_file.h"
#include "worker/attempt_context.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {

// A wheel in the attempt's input directory, under its own file name.
struct Candidate {
  WheelInfo info;
  // INVALID_ARGUMENT if it is malformed, and then nothing else is set.
  absl::StatusOr<v1::Inspection> inspection;
};

// Inspects and labels a new wheel, and has the farm keep it, even if it is malformed.
absl::StatusOr<Candidate> LabelAndKeep(const AttemptContext& context, const ProbedToolchain& toolchain,
                                       const fs::path& wheel);

// Downloads and inspects the assignment's kept wheel.
absl::StatusOr<Candidate> TakeKeptWheel(const AttemptContext& context);

}  // namespace wheelfarm
