#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <mutex>
#include <string>
#include <thread>

#include "worker/coordinator_link.h"

namespace wheelfarm {

// An attempt's log and progress. They go to a local file and from there to the coordinator, so a build never waits for
// the network and a broken link leaves no gap. Thread-safe.
class AttemptLog {
 public:
  // `file` is empty, and open for reading and writing.
  AttemptLog(Fd file, int64_t max_mb, std::string attempt_id, CoordinatorLink& link, const CancellationToken& stop);
  // Waits until the coordinator has all of it, the attempt is over, or `stop` is raised.
  ~AttemptLog();

  // OUT_OF_RANGE past the size limit.
  absl::Status Write(absl::string_view bytes);
  // A line of the worker's own.
  void Note(absl::string_view line);

  // Names the step in the progress, and in the log with `detail`.
  void StartStep(const std::string& step, absl::string_view detail);

  void SetProgress(const v1::Progress& progress);
  v1::Progress progress();

 private:
  absl::Status WriteLocked(absl::string_view bytes);
  void Ship();

  const Fd file_;
  const int64_t max_mb_;
  const std::string attempt_id_;
  CoordinatorLink& link_;
  const CancellationToken& stop_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  CancellationToken closing_;

  std::mutex mutex_;  // Guards the three below, and writing to the file.
  v1::Progress progress_;
  int64_t size_ = 0;
  bool in_mid_line_ = false;

  std::thread shipper_;
};

}  // namespace wheelfarm
