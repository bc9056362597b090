#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "coordinator/auth/tokens.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/scheduler/queue_reader.h"
#include "coordinator/storage/blob_store.h"

namespace wheelfarm {

inline bool IsOnIndex(const v1::Wheel& wheel) {
  return wheel.state() == v1::Wheel::PUBLISHED || wheel.state() == v1::Wheel::YANKED;
}

// Returns the arguments that pip needs to use an index under that address: --trusted-host, or none.
std::vector<std::string> TrustArguments(const std::string& public_url);

// Sets the wheel's url, its index_url and, unless it is yanked, its pip_command.
void AddPipLinks(const std::string& public_url, v1::Wheel& wheel);

// Returns whether the caller may yank the wheel or, if it is yanked, undo that.
bool MayYank(const Caller& caller, const v1::Wheel& wheel);

// The farm's wheels as users see them: every wheel that it returns has its derived fields. It is thread-safe.
class WheelRepository {
 public:
  struct Options {
    std::string public_url;
    // A wheel with GPU code is withheld from the index until a GPU has run it.
    bool require_gpu_check = false;
  };

  WheelRepository(Options options, const Catalog& catalog, Database& database, const BlobStore& blobs,
                  const QueueReader& queue, const Tokens& tokens)
      : options_(std::move(options)),
        catalog_(catalog),
        database_(database),
        blobs_(blobs),
        queue_(queue),
        tokens_(tokens) {}

  // Adds the fields that are not stored: whether the wheel is withheld, its caveats, its index and its pip line.
  void AddDerivedFields(v1::Wheel& wheel) const;
  void AddDerivedFields(v1::Job& job) const;

  // `name` is an id, a file name, or "job-N" for the wheel that a job made.
  absl::StatusOr<v1::Wheel> Get(const std::string& name) const;
  absl::StatusOr<v1::ListWheelsResponse> List(const v1::ListWheelsRequest& request) const;
  // Returns the wheels on one variant's index, newest first.
  absl::StatusOr<std::vector<v1::Wheel>> OnIndexOf(const std::string& variant) const;
  // Counts the wheels on an index that match the filter, by release and CUDA version.
  absl::StatusOr<std::vector<WheelCount>> CountOnIndex(const v1::Request& filter) const;

  // These implement PinWheel and YankWheel of farm.proto.
  absl::StatusOr<v1::Wheel> Pin(const v1::MarkWheelRequest& request) const;
  absl::StatusOr<v1::Wheel> Yank(const Caller& caller, const v1::MarkWheelRequest& request) const;

  // Opens one of the wheel's files. Returns NOT_FOUND, with the reason and the fix, if it was removed or lost.
  absl::StatusOr<Fd> OpenFileOf(const v1::Wheel& wheel, const std::string& sha256) const;
  // It also fails as CheckMayReadCode does.
  absl::StatusOr<Fd> OpenProvenance(const Caller& caller, const v1::Wheel& wheel) const;
  absl::Status CheckMayDownload(const Caller& caller, const v1::Wheel& wheel) const;
  // Opens the wheel itself, if the caller may have it, and records the download.
  absl::StatusOr<Fd> StartDownload(const Caller& caller, const v1::Wheel& wheel) const;
  // Renews the wheel's time of last use, for retention. A failure is ignored.
  void RecordUse(const v1::Wheel& wheel) const;
  // Also records who downloaded it, and through which machine's index, if any.
  void RecordDownload(const Caller& caller, const v1::Wheel& wheel, const std::string& machine = "") const;
  // Implements ListDownloads of farm.proto.
  absl::StatusOr<v1::ListDownloadsResponse> ListDownloads(v1::ListDownloadsRequest request) const;

 private:
  absl::StatusOr<v1::Wheel> WheelMadeBy(int64_t job_id) const;
  absl::StatusOr<v1::Wheel> Update(const std::string& name, absl::FunctionRef<absl::Status(v1::Wheel&)> change) const;

  const Options options_;
  const Catalog& catalog_;
  Database& database_;
  const BlobStore& blobs_;
  const QueueReader& queue_;
  const Tokens& tokens_;
};

}  // namespace wheelfarm
