#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/base/files.h"
#include "wheelfarm/v1/toolchain.pb.h"

namespace wheelfarm {

// The files and directories that a worker keeps between jobs, each under a digest. Any may be evicted unless it is
// held. Threads and processes can share one.
class Shelf {
 public:
  // Holds the item for as long as it lives.
  struct Item {
    std::string digest;
    fs::path path;
    Fd hold;
  };

  // A directory in which to make an item. What is left in it goes with this object.
  class Bench {
   public:
    Bench(Bench&& other) noexcept : path_(std::exchange(other.path_, {})) {}
    ~Bench();
    const fs::path& path() const { return path_; }

   private:
    friend class Shelf;
    explicit Bench(fs::path path) : path_(std::move(path)) {}
    fs::path path_;
  };

  struct Inventory {
    // The last used first, without the downloads.
    std::vector<std::string> digests;
    int64_t total_mb = 0;
    int64_t evictable_mb = 0;
  };

  // The name for an item that is not itself the file with that digest. A build can have any file shelved, but cannot
  // find one whose digest is this. It starts as the digest does.
  static std::string MadeFrom(std::string digest);

  explicit Shelf(const fs::path& directory)
      : items_(directory / "items"), benches_(directory / "benches"), turns_(directory / "turns") {}

  // Removes what a killed worker left half made. Only the worker itself calls it, when it starts.
  absl::Status Sweep() const;

  // Counts as a use.
  std::optional<Item> Take(const std::string& digest) const;

  // Gives a file a second name, under which it outlasts its eviction. That counts as no use.
  absl::Status Link(const std::string& digest, const fs::path& name) const;

  // Waits until nobody else is making or changing that item. The turn lasts as long as the file is open.
  absl::StatusOr<Fd> AwaitTurn(const std::string& digest, const CancellationToken& stop) const;

  absl::StatusOr<Bench> NewBench() const;

  // Moves a file or directory in from a bench. It is whole after a power cut, or absent. An item that is there stays.
  absl::StatusOr<Item> Put(const std::string& digest, const fs::path& made) const;

  // After changing an item's contents.
  absl::Status Measure(const Item& item) const;

  // Files of Bazel's repository cache are offered to every build.
  absl::Status MarkAsDownload(const v1::StoredLayer::Download& download) const;
  std::vector<v1::StoredLayer::Download> Downloads() const;

  // Evicts, the least recently used first, what was last used before `oldest`, and then until `max_mb` is left.
  Inventory Evict(int64_t max_mb, absl::Time oldest) const;

 private:
  fs::path items_;
  fs::path benches_;
  fs::path turns_;
};

}  // namespace wheelfarm
