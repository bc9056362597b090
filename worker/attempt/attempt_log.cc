#include "worker/attempt/attempt_log.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/diagnosis/diagnoser.h"

namespace wheelfarm {
namespace {

// The log may exceed its limit by this much, so that the worker can still say why the attempt ended.
constexpr int64_t kReservedForNotes = 64 << 10;
// With more steps, the progress would be too large for the coordinator.
constexpr int kMaxSteps = 30;
constexpr int64_t kMaxBytesPerCall = 1 << 20;
constexpr absl::Duration kShippingInterval = absl::Milliseconds(200);

}  // namespace

AttemptLog::AttemptLog(Fd file, int64_t max_mb, std::string attempt_id, CoordinatorClient& client,
                       const CancellationToken& stop)
    : file_(std::move(file)),
      max_mb_(max_mb),
      attempt_id_(std::move(attempt_id)),
      client_(client),
      stop_(stop),
      shipper_([this] { Ship(); }) {}

AttemptLog::~AttemptLog() {
  closing_.Cancel();
  shipper_.join();
}

absl::Status AttemptLog::Write(absl::string_view bytes) {
  const MutexLock lock(mutex_);
  if (size_ + std::ssize(bytes) > max_mb_ << 20) {
    return LimitExceeded(absl::StatusCode::kOutOfRange, absl::StrCat("the log is over the limit of ", max_mb_, " MB"),
                         "make the build print less, or ", "log_limit_mb");
  }
  return WriteLocked(bytes);
}

void AttemptLog::Print(absl::string_view line) {
  const MutexLock lock(mutex_);
  if (size_ > (max_mb_ << 20) + kReservedForNotes) return;
  // A log that cannot be written fails the next Write, and with it the attempt.
  WriteLocked(absl::StrCat(in_mid_line_ ? "\n" : "", "wheelfarm: ", line, "\n")).IgnoreError();
}

absl::Status AttemptLog::WriteLocked(absl::string_view bytes) {
  RETURN_IF_ERROR(WithContext(WriteAll(file_, bytes), "the worker's log file"));
  size_ += std::ssize(bytes);
  if (!bytes.empty()) in_mid_line_ = bytes.back() != '\n';
  return absl::OkStatus();
}

void AttemptLog::StartStep(const std::string& step, absl::string_view detail) {
  {
    const MutexLock lock(mutex_);
    if (step != progress_.step() && progress_.steps_size() < kMaxSteps) {
      v1::Progress::Step& started = *progress_.add_steps();
      started.set_name(step);
      started.set_start_ms((std::chrono::steady_clock::now() - start_) / std::chrono::milliseconds(1));
      started.set_log_offset(size_ + (in_mid_line_ ? 1 : 0));
    }
    progress_.set_step(step);
    causes_.clear();
  }
  Print(absl::StrCat(step, ": ", detail));
}

void AttemptLog::SetProgress(const v1::Progress& progress) {
  const MutexLock lock(mutex_);
  progress_ = progress;
}

void AttemptLog::AddCause(const FailureCause& cause) {
  const MutexLock lock(mutex_);
  causes_.push_back(cause);
}

std::vector<FailureCause> AttemptLog::causes() const {
  const MutexLock lock(mutex_);
  return causes_;
}

v1::Progress AttemptLog::progress() const {
  const MutexLock lock(mutex_);
  return progress_;
}

// Progress changes only along with the log, so there is nothing to send unless the log has grown.
void AttemptLog::Ship() {
  v1::AppendLogRequest request;
  request.set_attempt_id(attempt_id_);
  for (absl::Duration pause = kShippingInterval;;) {
    const bool closing = closing_.Wait(std::ssize(request.data()) == kMaxBytesPerCall ? absl::ZeroDuration() : pause);
    request.set_data(ReadAt(file_, request.offset(), kMaxBytesPerCall).value_or(""));
    if (request.data().empty() && closing) return;
    if (request.data().empty()) continue;
    *request.mutable_progress() = progress();
    const absl::Status status = RetryUntilStopped(stop_, [&] {
      const absl::StatusOr<v1::AppendLogResponse> response = client_.AppendLog(request, stop_);
      RETURN_IF_ERROR(response.status());
      request.set_offset(response->size_bytes());
      pause = std::max(kShippingInterval, absl::Milliseconds(response->pause_ms()));
      return absl::OkStatus();
    });
    if (status.ok()) continue;
    if (!absl::IsAborted(status) && !absl::IsCancelled(status))
      spdlog::warn("cannot send the log: {}", status.ToString());
    if (closing || absl::IsAborted(status) || absl::IsOutOfRange(status) || stop_.Wait(absl::Seconds(5))) return;
  }
}

absl::StatusOr<v1::Diagnosis> DiagnoseFailure(const Fd& log, const std::vector<FailureCause>& causes,
                                              const DiagnosisRules& rules, const CancellationToken& stop) {
  std::vector<std::string> lines;
  lines.reserve(causes.size());
  for (const FailureCause& cause : causes)
    lines.push_back(absl::StrCat(cause.name(), " | ", absl::StrJoin(cause.details, " | ")));
  return DiagnoseLogFile(log, rules, stop, lines);
}

}  // namespace wheelfarm
