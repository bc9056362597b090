#pragma once

#include <string>
#include <vector>

#include "common/diagnosis/rules.h"
#include "worker/config.h"
#include "worker/coordinator_link.h"

namespace wheelfarm {

// What stays the same while a worker runs.
struct WorkerSetup {
  WorkerConfig config;
  v1::Machine machine;
  std::shared_ptr<const DiagnosisRules> diagnosis_rules;
  // Attempts and probes each get a directory in it.
  fs::path work_directory;
  // What no sandbox may see.
  std::vector<fs::path> secrets;
};

// Builds or imports, verifies, uploads and reports, and then removes all that it made. Returns the state that it
// reported, or would have if `stop` had not been raised.
v1::Attempt::State RunAttempt(const v1::Assignment& assignment, const WorkerSetup& setup, const HostPort& cache_address,
                              CoordinatorLink& link, const StopFlag& stop);

}  // namespace wheelfarm
