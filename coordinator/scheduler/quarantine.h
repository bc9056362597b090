#pragma once

#include <absl/status/statusor.h>

#include "coordinator/db/worker_records.h"

namespace wheelfarm {

// Decides which workers to set aside for failing work that other workers then did. A failure says little about a
// worker until another worker has succeeded, so it looks only when a job succeeds. It is thread-safe.
class Quarantine {
 public:
  explicit Quarantine(Database& database) : database_(database) {}

  static bool IsSetAside(const std::string& worker_name, const Holds& holds);

  // Returns the new holds, by the worker's name, given the `current` ones.
  absl::StatusOr<Holds> Review(const v1::Job& succeeded, const Holds& current) const;

 private:
  Database& database_;
};

v1::Hold MakeHold(v1::Hold::Kind kind, absl::string_view reason);

}  // namespace wheelfarm
