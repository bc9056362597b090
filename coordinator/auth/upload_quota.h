#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <map>
#include <string>

#include "common/base/mutex.h"
#include "coordinator/db/caller.h"
#include "coordinator/db/database.h"
#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

// Enforces each user's quota of bytes sent in 24 hours, and records who sent which file. It is thread-safe.
class UploadQuota {
 public:
  // The upload calls this before it stores each piece. It returns FAILED_PRECONDITION past the quota.
  using Charge = absl::FunctionRef<absl::Status(int64_t bytes)>;

  UploadQuota(Database& database, int64_t bytes_per_day) : database_(database), bytes_per_day_(bytes_per_day) {}

  // Runs one upload. What arrived counts even if the upload fails; a file that the user had sent that day does not.
  absl::StatusOr<v1::Blob> Receive(const Caller& caller, absl::FunctionRef<absl::StatusOr<v1::Blob>(Charge)> receive);

 private:
  // A user has an account only while uploads are under way.
  struct Account {
    int uploads = 0;
    int64_t bytes = 0;
  };

  absl::Status Begin(const std::string& user);
  absl::Status Record(const Caller& caller, const v1::Blob& blob, int64_t charged_bytes);

  Database& database_;
  const int64_t bytes_per_day_;
  Mutex mutex_;
  std::map<std::string, Account> accounts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
