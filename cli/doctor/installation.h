// Collects the facts about the TensorFlow that is installed in one Python.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "common/base/cancellation.h"
#include "common/catalog/catalog.h"
#include "wheelfarm/v1/job.pb.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

struct InstalledTensorFlow {
  // Reads the package's files, and then imports and tries it, as the user and outside any sandbox. Returns NOT_FOUND if
  // there is no such Python, or it has no package of a project in the catalog.
  static absl::StatusOr<InstalledTensorFlow> Examine(const std::string& python, const Catalog& catalog,
                                                     const CancellationToken& stop);

  const Project* project = nullptr;
  std::string package;
  std::string version;
  // The version of every distribution that the Python has, by its normalised name.
  std::map<std::string, std::string> distributions;
  v1::Requirements needs;
  // This machine, with the version of that Python.
  v1::Machine machine;
  // If nvidia-smi fails, this says how.
  std::string driver_problem;
  // The environment variables that affect TensorFlow, if they are set.
  std::map<std::string, std::string> variables;

  // How far the trial got: "numpy", "import", "compute" or "done".
  std::string stage;
  int exit_status = 0;
  std::string last_line;
  // What the diagnosis rules make of the trial's output.
  v1::Diagnosis diagnosis;
  std::vector<std::string> missing_libraries;
  // The version of the cuDNN that was opened, such as "9.3", or empty.
  std::string cudnn;
  int visible_gpus = 0;
};

}  // namespace wheelfarm
