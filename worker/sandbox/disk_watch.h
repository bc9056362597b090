#pragma once

#include <atomic>
#include <thread>

#include "common/base/cancellation.h"
#include "common/base/files.h"

namespace wheelfarm {

// Notices when a directory outgrows a limit. Quotas need root, so it measures: seldom, and sooner when the disk has
// filled by enough to put the directory over.
class DiskWatch {
 public:
  DiskWatch(fs::path directory, int64_t max_mb);
  ~DiskWatch();

  bool is_over() const { return is_over_; }

 private:
  void Watch();

  const fs::path directory_;
  const int64_t max_mb_;
  std::atomic<bool> is_over_ = false;
  CancellationToken ending_;
  std::thread watcher_;
};

}  // namespace wheelfarm
