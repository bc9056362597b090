#include "coordinator/auth/upload_quota.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "common/base/status.h"
#include "common/format/format.h"
#include "coordinator/db/access_records.h"
#include "coordinator/db/audit_records.h"

namespace wheelfarm {
namespace {

// Each file also costs an inode and rows that stay.
constexpr int64_t kMinChargedBytes = 64 << 10;

absl::Time DayAgo() { return absl::Now() - absl::Hours(24); }

}  // namespace

absl::StatusOr<v1::Blob> UploadQuota::Receive(const Caller& caller,
                                              absl::FunctionRef<absl::StatusOr<v1::Blob>(Charge)> receive) {
  RETURN_IF_ERROR(Begin(caller.name));
  int64_t charged_bytes = 0;
  absl::StatusOr<v1::Blob> blob = receive([&](int64_t bytes) {
    const MutexLock lock(mutex_);
    Account& account = accounts_[caller.name];
    if (account.bytes + bytes > bytes_per_day_) {
      return absl::FailedPreconditionError(
          absl::StrCat(caller.name, " would be over the quota of ", bytes_per_day_ >> 20,
                       " MB uploaded in 24 hours; wait, or have upload_mb_per_day raised in the coordinator's config"));
    }
    account.bytes += bytes;
    charged_bytes += bytes;
    return absl::OkStatus();
  });
  const absl::Status recorded =
      blob.ok() || charged_bytes > 0 ? Record(caller, blob.value_or(v1::Blob()), charged_bytes) : absl::OkStatus();
  const MutexLock lock(mutex_);
  if (charged_bytes > 0) accounts_[caller.name].bytes += std::max<int64_t>(0, kMinChargedBytes - charged_bytes);
  if (--accounts_[caller.name].uploads == 0) accounts_.erase(caller.name);
  return blob.ok() && !recorded.ok() ? recorded : blob;
}

absl::Status UploadQuota::Begin(const std::string& user) {
  const MutexLock lock(mutex_);
  if (!accounts_.contains(user)) {
    ASSIGN_OR_RETURN(const int64_t bytes, BytesChargedSince(database_, user, DayAgo()));
    accounts_[user].bytes = bytes;
  }
  ++accounts_[user].uploads;
  return absl::OkStatus();
}

absl::Status UploadQuota::Record(const Caller& caller, const v1::Blob& blob, int64_t charged_bytes) {
  return database_.Write([&](Sqlite& sqlite) {
    const bool is_whole = !blob.sha256().empty();
    ASSIGN_OR_RETURN(const bool is_repeat, HasUploadedSince(sqlite, caller.name, blob.sha256(), DayAgo()));
    if (is_whole && is_repeat) return absl::OkStatus();
    RETURN_IF_ERROR(
        InsertUpload(sqlite, caller.name, blob.sha256(), std::max(charged_bytes, kMinChargedBytes), absl::Now()));
    const std::string subject =
        is_whole ? absl::StrCat("file ", blob.sha256().substr(0, 12), ", ", FormatMegabytes(blob.size_bytes()))
                 : FormatMegabytes(charged_bytes) + " of a file";
    return AppendAuditEvent(sqlite, {caller, "upload", subject}, absl::Now());
  });
}

}  // namespace wheelfarm
