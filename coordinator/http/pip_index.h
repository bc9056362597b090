// pip's simple indexes. Among the labels on one page pip takes the last in text order, whatever the machine. So each
// variant has an index of its own, and each named machine has one that lists only what is best for it.
//
// A path is NAME/simple/, NAME/simple/PACKAGE/, or NAME/files/FILENAME with nothing, ".metadata" or ".provenance.json"
// after it.
#pragma once

#include <absl/status/statusor.h>

#include "coordinator/http/router.h"
#include "coordinator/wheelhouse/machine_index.h"

namespace wheelfarm {

// What it refers to must outlive it.
struct PipIndexApi {
  absl::StatusOr<HttpResponse> OfVariant(const WebCall& call) const;
  // A package that the farm does not build is redirected to `package_index`, so that pip needs no other index.
  absl::StatusOr<HttpResponse> OfMachine(const WebCall& call) const;

  const Catalog& catalog;
  const WheelRepository& wheels;
  MachineIndex& machine_index;
  // If it is empty, pip's own default is used.
  std::string package_index;
};

}  // namespace wheelfarm
