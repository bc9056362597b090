#pragma once

#include <absl/container/flat_hash_set.h>

#include <deque>
#include <optional>
#include <string>
#include <thread>

#include "common/base/cancellation.h"
#include "common/base/mutex.h"
#include "worker/cache_relay/spooled_body.h"

namespace wheelfarm {

// A queue of uploads that wait for the cache, each in a closed file. It has the lowest priority on the disk: when free
// space is short it accepts nothing and drops the newest uploads, so that action results are dropped before the files
// that they name. Its files are removed with it. It is thread-safe.
class UploadSpool {
 public:
  struct Limits {
    // Returns limits that leave a tenth of the directory's disk free, but from 1 to 8 GiB.
    static Limits ForDiskOf(const fs::path& directory);

    int64_t max_bytes = int64_t{32} << 30;
    // This bounds the memory, since each upload takes about 200 bytes.
    int64_t max_uploads = 500'000;
    int64_t min_free_bytes = 0;
  };
  struct Upload {
    int64_t number;
    // How many times Oldest has returned this upload, including this time.
    int tries;
    SpooledBody body;
  };
  struct Counts {
    int64_t waiting = 0;
    int64_t delivered = 0;
    // This includes the uploads that were never accepted for lack of space.
    int64_t dropped = 0;
  };

  // The spool owns `directory`, and creates it when needed. It must be on the file system of the bodies' temporary
  // files.
  UploadSpool(fs::path directory, Limits limits);
  ~UploadSpool();

  // Queues a finished body, unless there is no space or the same file is already queued.
  void Add(SpooledBody body);
  // Returns the oldest upload, which stays queued until Remove.
  std::optional<Upload> Oldest();
  // Does nothing if the upload was dropped meanwhile.
  void Remove(int64_t number, bool is_delivered);
  Counts counts() const;

 private:
  struct Entry {
    int64_t number;
    CacheKey key;
    int64_t disk_bytes;
    int tries = 0;
  };

  fs::path PathOf(int64_t number) const { return directory_ / std::to_string(number); }
  // Returns how far the disk's free space is below the minimum.
  int64_t MissingBytes() const;
  void WatchDisk();
  // The caller removes the entry from `entries_`.
  void Discard(const Entry& entry, bool is_delivered) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const fs::path directory_;
  const Limits limits_;

  mutable Mutex mutex_;
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<std::string> file_hashes_ ABSL_GUARDED_BY(mutex_);
  int64_t next_number_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t disk_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  Counts counts_ ABSL_GUARDED_BY(mutex_);

  CancellationToken shutdown_;
  std::thread watcher_;
};

}  // namespace wheelfarm
