#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "common/catalog/catalog.h"
#include "common/diagnosis/rules.h"
#include "wheelfarm/v1/machine.pb.h"
#include "worker/config.h"
#include "worker/sandbox/control_groups.h"
#include "worker/sandbox/layout.h"
#include "worker/store/shelf.h"

namespace wheelfarm {

// What stays the same while a worker runs.
struct WorkerSetup {
  // Changes nothing in `state`. No sandbox will see that directory, the home directory or `token_file`.
  static absl::StatusOr<WorkerSetup> Load(const fs::path& config_file, const fs::path& state,
                                          const fs::path& token_file);

  WorkerConfig config;
  std::shared_ptr<const Catalog> catalog;
  std::shared_ptr<const DiagnosisRules> diagnosis_rules;
  // Attempts and probes each get a directory in it.
  fs::path work_directory;
  Shelf shelf;
  ControlGroups control_groups;
  // What every sandbox's layout starts from.
  SandboxLayout layout;
};

// What the worker tells the farm of its machine, its limits and the layers that it can prepare.
v1::Worker DescribeWorker(const WorkerSetup& setup);

}  // namespace wheelfarm
