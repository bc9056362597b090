#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {

// The latest changes of jobs, numbered from 1, for readers that each go at their own pace. Thread-safe.
class JobEvents {
 public:
  JobEvents();

  void Add(const v1::Job& job);

  // Tells this run's numbers from an earlier one's.
  const std::string& run_id() const { return run_id_; }
  int64_t last_number() const;
  // The next few after that number. Nothing if some of them are no longer kept, or it is yet to come.
  std::optional<std::vector<v1::JobEvent>> After(int64_t number) const;

 private:
  const std::string run_id_;
  mutable std::mutex mutex_;
  std::deque<v1::JobEvent> events_;
  int64_t last_number_ = 0;
};

}  // namespace wheelfarm
