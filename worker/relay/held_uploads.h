#pragma once

#include <absl/container/flat_hash_set.h>

#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "common/base/cancellation.h"
#include "worker/relay/spooled_body.h"

namespace wheelfarm {

// A queue of uploads that wait for the cache, each in a closed file. It gives way to all else on the disk: when free
// space is short it takes nothing and drops the newest, so that results go before the files that they name. Nothing
// outlives it. Thread-safe.
class HeldUploads {
 public:
  struct Limits {
    // Leaves free a tenth of the disk that holds `directory`, but from 1 to 8 GiB.
    static Limits ForDiskOf(const fs::path& directory);

    int64_t max_bytes = int64_t{32} << 30;
    // Bounds the memory, at about 200 bytes each.
    int64_t max_uploads = 500'000;
    int64_t min_free_bytes = 0;
  };
  struct Upload {
    int64_t number;
    // How often Oldest has given it, counting this time.
    int tries;
    SpooledBody body;
  };
  struct Counts {
    int64_t waiting = 0;
    int64_t delivered = 0;
    // For lack of room too.
    int64_t dropped = 0;
  };

  // `directory` is its own, is made when it is needed, and must be on the file system of the bodies' spool.
  HeldUploads(fs::path directory, Limits limits);
  ~HeldUploads();

  // Takes a finished body, unless there is no room or it is a file that is already waiting.
  void Add(SpooledBody body);
  // It stays in the queue until Remove.
  std::optional<Upload> Oldest();
  // Does nothing if it was dropped meanwhile.
  void Remove(int64_t number, bool is_delivered);
  Counts counts() const;

 private:
  struct Place {
    int64_t number;
    CacheKey key;
    int64_t disk_bytes;
    int tries = 0;
  };

  fs::path PathOf(int64_t number) const { return directory_ / std::to_string(number); }
  // How far the disk is below its least free space.
  int64_t MissingBytes() const;
  void WatchDisk();
  // Needs mutex_. The caller takes it out of `places_`.
  void Forget(const Place& place, bool is_delivered);

  const fs::path directory_;
  const Limits limits_;

  mutable std::mutex mutex_;  // Guards the next five.
  std::deque<Place> places_;
  absl::flat_hash_set<std::string> file_hashes_;
  int64_t next_number_ = 0;
  int64_t disk_bytes_ = 0;
  Counts counts_;

  CancellationToken ending_;
  std::thread watcher_;
};

}  // namespace wheelfarm
