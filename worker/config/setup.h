#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "common/catalog/catalog.h"
#include "common/diagnosis/rules.h"
#include "wheelfarm/v1/machine.pb.h"
#include "worker/config/config.h"
#include "worker/local_store/local_store.h"
#include "worker/sandbox/control_groups.h"
#include "worker/sandbox/layout.h"

namespace wheelfarm {

// What a worker loads when it starts, and never changes. Only the top layers take this; they pass on its parts.
struct WorkerSetup {
  // Changes nothing in `state`. That directory, the home directory and `token_file` are hidden from every sandbox.
  static absl::StatusOr<WorkerSetup> Load(const fs::path& config_file, const fs::path& state,
                                          const fs::path& token_file);

  WorkerConfig config;
  std::shared_ptr<const Catalog> catalog;
  std::shared_ptr<const DiagnosisRules> diagnosis_rules;
  // Each attempt and each probe gets a subdirectory of this.
  fs::path work_directory;
  LocalStore store;
  ControlGroups control_groups;
  // Every sandbox's layout starts from this one.
  SandboxLayout layout;
};

// Returns what the worker tells the coordinator about its machine, its limits and the layers that it can build.
v1::Worker DescribeWorker(const WorkerSetup& setup);

}  // namespace wheelfarm
