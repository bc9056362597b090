#pragma once

#include <thread>

#include "common/base/cancellation.h"
#include "common/base/mutex.h"
#include "wheelfarm/v1/machine.pb.h"
#include "worker/local_store/local_store.h"

namespace wheelfarm {

// Limits the disk space of the local store and of failed attempts, and tracks what the worker has on disk. It is
// thread-safe.
class DiskManager {
 public:
  struct Options {
    // The directory that has the attempts' directories.
    fs::path work_directory;
    // The parts folder, or empty. A change in its list of entries starts a sweep.
    fs::path parts;
    absl::Duration max_failed_age;
    absl::Duration max_item_age;
    int64_t max_store_mb = 0;
  };

  // Sweeps once before it returns, and then periodically on its own thread.
  DiskManager(const LocalStore& store, Options options);
  ~DiskManager();

  // Removes what is over the limits, and updates what Describe reports.
  void Sweep() ABSL_LOCKS_EXCLUDED(sweep_mutex_, mutex_);

  // Removes failed attempts, and then items of the store if `from_store`, until `free_mb` of the disk are free.
  void FreeSpace(int64_t free_mb, bool from_store) ABSL_LOCKS_EXCLUDED(sweep_mutex_, mutex_);

  // Sets the worker's warm layers, its parts folder's entries, and its free disk, which includes what can be freed.
  void Describe(v1::Worker& worker) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void Watch();

  const LocalStore& store_;
  const Options options_;
  // This lets only one thread at a time remove files.
  Mutex sweep_mutex_;
  Mutex mutex_ ABSL_ACQUIRED_AFTER(sweep_mutex_);
  v1::Worker on_disk_ ABSL_GUARDED_BY(mutex_);
  int64_t reclaimable_mb_ ABSL_GUARDED_BY(mutex_) = 0;
  CancellationToken shutdown_;
  std::thread watcher_;
};

}  // namespace wheelfarm
