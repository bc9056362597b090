#include "coordinator/wheelhouse/machine_index.h"

#include <absl/algorithm/container.h>

#include <set>

#include "common/base/status.h"
#include "common/base/text.h"
#include "coordinator/db/machine_records.h"

namespace wheelfarm {
namespace {

// Returns the Pythons of the machines and of their orders, or none if a machine may have any Python.
std::vector<std::string> PythonsOf(const std::vector<const LabMachine*>& machines, const Lab& lab) {
  std::set<std::string> pythons;
  for (const LabMachine* machine : machines) {
    if (machine->record.profile().python().empty()) return {};
    pythons.insert(machine->record.profile().python());
    for (const auto& [name, order] : lab.orders) {
      if (!order.request().python().empty() && machine->IsCoveredBy(order)) pythons.insert(order.request().python());
    }
  }
  return {pythons.begin(), pythons.end()};
}

// pip takes the newest version, which must not be one that leaves the GPU idle if an older one uses it.
bool IsOutdoneOnGpu(const WheelMatch& match, const std::vector<WheelMatch>& best) {
  const v1::Spec& own = match.wheel->spec();
  return match.gpu_use == v1::Fitness::NONE && absl::c_any_of(best, [&](const WheelMatch& other) {
           const v1::Spec& spec = other.wheel->spec();
           return other.gpu_use != v1::Fitness::NONE && spec.package() == own.package() &&
                  spec.python() == own.python();
         });
}

}  // namespace

absl::StatusOr<std::shared_ptr<const IndexListing>> MachineIndex::List(const std::string& name) {
  const std::string key = LowerAndTrim(name);
  if (key.empty()) return absl::NotFoundError("the machine's name is empty; 'wheelfarm machine list' lists the names");
  auto listing = std::make_shared<IndexListing>();
  listing->lab = lab_.Get();
  ASSIGN_OR_RETURN(listing->candidates, matcher_.Current());
  const auto is_current = [&](const IndexListing& other) {
    return other.lab == listing->lab && other.candidates == listing->candidates;
  };
  {
    const MutexLock lock(mutex_);
    // The listings are all of one moment, so that none keeps an outdated copy of the wheels in memory.
    if (!listings_.empty() && !is_current(*listings_.begin()->second)) listings_.clear();
    if (const auto found = listings_.find(key); found != listings_.end()) return found->second;
  }
  RETURN_IF_ERROR(AddBestWheels(key, *listing));
  const absl::Status recorded = AddEarlierOffers(key, *listing);
  // On a full disk pip is still served, and the next request tries to record the offers again.
  if (absl::IsResourceExhausted(recorded)) return listing;
  RETURN_IF_ERROR(recorded);
  const MutexLock lock(mutex_);
  if (listings_.empty() || is_current(*listings_.begin()->second)) listings_[key] = listing;
  return listing;
}

absl::Status MachineIndex::Offer(const std::string& name, const std::vector<std::string>& wheel_ids) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const IndexListing> listing, List(name));
  for (const std::string& id : wheel_ids) {
    if (absl::c_any_of(listing->entries, [&](const IndexEntry& entry) { return entry.wheel->id() == id; })) continue;
    RETURN_IF_ERROR(database_.Write([&](Sqlite& sqlite) { return InsertOffer(sqlite, name, id); }));
    const MutexLock lock(mutex_);
    listings_.erase(name);
  }
  return absl::OkStatus();
}

absl::Status MachineIndex::AddBestWheels(const std::string& name, IndexListing& listing) {
  ASSIGN_OR_RETURN(const std::vector<const LabMachine*> machines, listing.lab->Find(name));
  const std::vector<std::string> pythons = PythonsOf(machines, *listing.lab);
  std::vector<WheelMatch> best;
  for (const auto& [release, candidates] : listing.candidates->by_release) {
    ASSIGN_OR_RETURN(const std::vector<WheelMatch> matches, matcher_.Match(candidates, machines, pythons));
    std::set<std::string> served_pythons;
    for (const WheelMatch& match : matches) {
      if (served_pythons.insert(match.wheel->spec().python()).second) best.push_back(match);
    }
  }
  for (const WheelMatch& match : best)
    listing.entries.push_back({match.wheel, IsOutdoneOnGpu(match, best) ? "it does not use this machine's GPU" : ""});
  return absl::OkStatus();
}

absl::Status MachineIndex::AddEarlierOffers(const std::string& name, IndexListing& listing) {
  std::set<std::string> unrecorded;
  for (const IndexEntry& entry : listing.entries) unrecorded.insert(entry.wheel->id());
  ASSIGN_OR_RETURN(const std::vector<std::string> offered, OfferedWheelIds(database_, name));
  ASSIGN_OR_RETURN(const std::vector<const LabMachine*> machines, listing.lab->Find(name));
  for (const std::string& id : offered) {
    const auto found = listing.candidates->by_id.find(id);
    if (unrecorded.erase(id) > 0 || found == listing.candidates->by_id.end()) continue;
    // A group may have gained an older machine, on which a requirement of just the release would install a crash.
    ASSIGN_OR_RETURN(const std::vector<WheelMatch> still_runs, matcher_.Match({&found->second}, machines, {}));
    if (still_runs.empty()) continue;
    const v1::Wheel& wheel = found->second.wheel;
    listing.entries.push_back(
        {&wheel, wheel.state() == v1::Wheel::YANKED ? wheel.reason() : "it is not the best build for this machine"});
  }
  if (unrecorded.empty()) return absl::OkStatus();
  return database_.Write([&](Sqlite& sqlite) {
    for (const std::string& id : unrecorded) RETURN_IF_ERROR(InsertOffer(sqlite, name, id));
    return absl::OkStatus();
  });
}

}  // namespace wheelfarm
