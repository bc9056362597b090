#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/mutex.h"
#include "common/inspect/compatibility.h"
#include "coordinator/artifacts/wheel_repository.h"
#include "coordinator/lab/lab.h"

namespace wheelfarm {

// A published or yanked release build that can be installed by its name alone.
struct Candidate {
  v1::Wheel wheel;
  // Wheels that need the same of a machine, apart from Python, have the same class.
  std::size_t requirements_class = 0;
  // It has a named config, or a feature that is switched from its default.
  bool has_own_settings = false;
};

// All the candidates at one moment.
struct Candidates {
  using Release = std::pair<std::string, std::string>;

  int64_t revision = -1;
  std::map<std::string, Candidate> by_id;
  // The published ones by package and version, the newest first.
  std::map<Release, std::vector<const Candidate*>> by_release;
};

// A wheel that runs on some machines.
struct WheelMatch {
  const v1::Wheel* wheel = nullptr;
  v1::Fitness::GpuUse gpu_use = v1::Fitness::NONE;
  bool has_own_settings = false;
};

// Finds the wheels that run on named machines. It remembers its verdict on each kind of wheel for each kind of machine,
// since a lab has many of both that are alike. It is thread-safe.
class WheelMatcher {
 public:
  WheelMatcher(const Catalog& catalog, Database& database, const WheelRepository& wheels)
      : catalog_(catalog), database_(database), wheels_(wheels) {}

  // Returns the same pointer until the wheels change.
  absl::StatusOr<std::shared_ptr<const Candidates>> Current();

  // Returns those of one release's candidates that run on all the machines, the best first. A wheel must be for one of
  // `pythons`, unless that is empty.
  absl::StatusOr<std::vector<WheelMatch>> Match(const std::vector<const Candidate*>& candidates,
                                                const std::vector<const LabMachine*>& machines,
                                                const std::vector<std::string>& pythons);

  // Says why a release build does not suit the machine, or returns an empty string if it does.
  std::string WhyNotOffered(const v1::Wheel& wheel, const LabMachine& machine) const;

 private:
  struct Verdicts {
    CompatibilityChecker checker;
    // By class of requirements: how the wheel uses the GPU, or nothing if it does not run.
    absl::flat_hash_map<std::size_t, std::optional<v1::Fitness::GpuUse>> by_class;
  };

  absl::StatusOr<Verdicts*> VerdictsFor(const LabMachine& machine) ABSL_EXCLUSIVE_LOCKS_REQUIRED(verdicts_mutex_);

  const Catalog& catalog_;
  Database& database_;
  const WheelRepository& wheels_;

  Mutex candidates_mutex_;
  std::shared_ptr<const Candidates> candidates_ ABSL_GUARDED_BY(candidates_mutex_) = std::make_shared<Candidates>();
  absl::flat_hash_map<std::string, std::size_t> class_by_requirements_ ABSL_GUARDED_BY(candidates_mutex_);
  Mutex verdicts_mutex_;
  std::map<std::string, Verdicts> verdicts_by_profile_ ABSL_GUARDED_BY(verdicts_mutex_);
};

}  // namespace wheelfarm
