// An attempt's log, and the diagnosis of a failed attempt.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "common/base/mutex.h"
#include "common/diagnosis/rules.h"
#include "worker/client/coordinator_client.h"
#include "worker/task/task.h"

namespace wheelfarm {

// Writes an attempt's log to a local file, and ships it from there to the coordinator with the progress. So a build
// never waits for the network, and an outage leaves no gap in the log. It is thread-safe.
class AttemptLog : public TaskLog {
 public:
  // `file` must be empty, and open for reading and writing.
  AttemptLog(Fd file, int64_t max_mb, std::string attempt_id, CoordinatorClient& client, const CancellationToken& stop);
  // Waits until the coordinator has the whole log, the attempt has lost its job, or `stop` is cancelled.
  ~AttemptLog() override;

  // Returns OUT_OF_RANGE once the log would be larger than `max_mb`.
  absl::Status Write(absl::string_view bytes) override;
  void Print(absl::string_view line) override;
  void StartStep(const std::string& step, absl::string_view detail) override;
  void AddCause(const FailureCause& cause) override;
  void SetProgress(const v1::Progress& progress) override;
  v1::Progress progress() const override;

  // Returns the causes that were added since the last step started.
  std::vector<FailureCause> causes() const;

 private:
  absl::Status WriteLocked(absl::string_view bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Ship();

  const Fd file_;
  const int64_t max_mb_;
  const std::string attempt_id_;
  CoordinatorClient& client_;
  const CancellationToken& stop_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  CancellationToken closing_;

  // This also orders the writes to the file.
  mutable Mutex mutex_;
  v1::Progress progress_ ABSL_GUARDED_BY(mutex_);
  std::vector<FailureCause> causes_ ABSL_GUARDED_BY(mutex_);
  int64_t size_ ABSL_GUARDED_BY(mutex_) = 0;
  bool in_mid_line_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread shipper_;
};

// Explains a failure from what other programs printed in `log`, and from the `causes` that the worker itself knows of.
// The rule of the highest rank decides, so a compiler that ran out of memory explains a check that could not run.
//  Returns CANCELLED once `stop` is cancelled.
absl::StatusOr<v1::Diagnosis> DiagnoseFailure(const Fd& log, const std::vector<FailureCause>& causes,
                                              const DiagnosisRules& rules, const CancellationToken& stop);

}  // namespace wheelfarm
