#pragma once

#include <mutex>
#include <thread>

#include "common/base/cancellation.h"
#include "wheelfarm/v1/machine.pb.h"
#include "worker/config.h"
#include "worker/store/shelf.h"

namespace wheelfarm {

// Keeps the shelf and the failed attempts within their limits, and knows what the worker has in stock. Thread-safe.
class Housekeeper {
 public:
  // Makes its first round before it returns, and the later ones on a thread of its own.
  Housekeeper(const WorkerConfig& config, const Shelf& shelf, fs::path work_directory);
  ~Housekeeper();

  void MakeRound();

  // Removes failed attempts, and then items of the shelf if `from_shelf`, until so much of the disk is free.
  void MakeRoom(int64_t free_mb, bool from_shelf);

  // Sets what is warm, the parts folder's entries, and the free disk, which counts what MakeRoom could free.
  void Describe(v1::Worker& worker);

 private:
  void Watch();

  const WorkerConfig& config_;
  const Shelf& shelf_;
  const fs::path work_directory_;
  std::mutex round_mutex_;
  std::mutex stock_mutex_;  // Guards the two below.
  v1::Worker stock_;
  int64_t reclaimable_mb_ = 0;
  CancellationToken ending_;
  std::thread watcher_;
};

}  // namespace wheelfarm
