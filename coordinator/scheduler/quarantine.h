#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "coordinator/db/worker_records.h"

namespace wheelfarm {

// Decides which workers to set aside for failing work that other workers then did. A failure says little about a
// worker until another worker has succeeded, so it looks only when a job succeeds. It is thread-safe.
class Quarantine {
 public:
  explicit Quarantine(Database& database) : database_(database) {}

  // Returns the worker whose quarantine this success lifts, if any.
  static std::optional<std::string> WorkerToResume(const v1::Job& succeeded, const Holds& current);

  // Returns a hold for each worker that has now failed too often, even if it has one already. It reads the database.
  absl::StatusOr<Holds> WorkersToSetAside(const v1::Job& succeeded) const;

 private:
  Database& database_;
};

v1::Hold MakeHold(v1::Hold::Kind kind, absl::string_view reason);

}  // namespace wheelfarm
