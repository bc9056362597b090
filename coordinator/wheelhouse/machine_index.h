#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "coordinator/lab/lab_registry.h"
#include "coordinator/wheelhouse/wheel_matcher.h"

namespace wheelfarm {

// One file on a pip index.
struct IndexEntry {
  const v1::Wheel* wheel = nullptr;
  // If this is set, pip takes the wheel only for a requirement that pins its version, and shows this reason.
  std::string yanked;
};

// What the index of a machine or a group lists.
struct IndexListing {
  std::vector<IndexEntry> entries;
  // The listing was made from these, and its entries point into the second.
  std::shared_ptr<const Lab> lab;
  std::shared_ptr<const Candidates> candidates;
};

// Decides what each machine's pip index lists: the best wheel of each release and Python that runs there. A wheel that
// the index has listed stays on it, marked as yanked, once it is no longer the best, as long as it runs there. It is
// thread-safe.
class MachineIndex {
 public:
  MachineIndex(Database& database, const LabRegistry& lab, WheelMatcher& matcher)
      : database_(database), lab_(lab), matcher_(matcher) {}

  // Returns the same pointer until the wheels or the machines change, or NOT_FOUND for an unknown name. It records the
  // wheels as offered, so that retention spares them.
  absl::StatusOr<std::shared_ptr<const IndexListing>> List(const std::string& name);

  // Makes sure that the index lists those wheels, even if others are better.
  absl::Status Offer(const std::string& name, const std::vector<std::string>& wheel_ids);

 private:
  absl::Status AddBestWheels(const std::string& name, IndexListing& listing);
  absl::Status AddEarlierOffers(const std::string& name, IndexListing& listing);

  Database& database_;
  const LabRegistry& lab_;
  WheelMatcher& matcher_;
  Mutex mutex_;
  std::map<std::string, std::shared_ptr<const IndexListing>> listings_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
