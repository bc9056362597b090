#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <map>
#include <mutex>
#include <string>

#include "coordinator/db/caller.h"
#include "coordinator/db/database.h"
#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

// Keeps each user to a quota of bytes sent in 24 hours, and records who sent which file. Thread-safe.
class UploadQuota {
 public:
  // To be called before each piece is stored. FAILED_PRECONDITION past the quota.
  using Charge = absl::FunctionRef<absl::Status(int64_t bytes)>;

  UploadQuota(Database& database, int64_t bytes_per_day) : database_(database), bytes_per_day_(bytes_per_day) {}

  // Runs one upload. What arrived counts even if it fails; a file that the user had sent that day does not.
  absl::StatusOr<v1::Blob> Receive(const Caller& caller, absl::FunctionRef<absl::StatusOr<v1::Blob>(Charge)> receive);

 private:
  // Of a user with uploads under way.
  struct Account {
    int uploads = 0;
    int64_t bytes = 0;
  };

  absl::Status Begin(const std::string& user);
  absl::Status Record(const Caller& caller, const v1::Blob& blob, int64_t charged_bytes);

  Database& database_;
  const int64_t bytes_per_day_;
  std::mutex mutex_;
  std::map<std::string, Account> accounts_;
};

}  // namespace wheelfarm
