// Runs the worker's Python scripts on an installed wheel. In this file, a build failure is the wheel's fault and any
// other error is the worker's.
#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "wheelfarm/v1/workers.pb.h"
#include "worker/steps/step_sandbox.h"
#include "worker/verify/smoke_test.h"

namespace wheelfarm {

// One run of scripts/smoke_test.py on the installed wheel, with a new problem.
class SmokeRun {
 public:
  // Runs the script. `device` is "cpu" or "gpu". `wrapper` is a command, such as qemu, under which Python runs.
  SmokeRun(StepSandbox& sandbox, const v1::Spec& spec, const char* device, const Environment& environment,
           std::vector<std::string> wrapper = {});

  // These return a description of what the run showed.
  absl::StatusOr<std::string> Import() const;
  absl::StatusOr<std::string> Product() const;

  const std::string& output() const { return output_; }

 private:
  absl::StatusOr<std::string> Classify(absl::StatusOr<std::string> result) const;

  const v1::Spec& spec_;
  const char* device_;
  const MatmulProblem problem_;
  std::string output_;
  absl::Status exit_;
};

// Returns the command that runs one of the worker's Python scripts in the wheel's environment.
std::vector<std::string> CheckScript(const char* name, const std::vector<std::string>& arguments);

// Returns a build failure if the script fails, unless it was killed for lack of memory.
absl::Status RunCheckScript(StepSandbox& sandbox, const std::vector<std::string>& argv, const Environment& environment,
                            std::string& output);

// Returns the start of smoke_test.py's command.
std::vector<std::string> SmokeScript(std::vector<std::string> wrapper, const char* mode, const v1::Spec& spec);

// Validates the output of scripts/train_model.py. Returns what it showed, or a build failure.
absl::StatusOr<std::string> ValidateModelOutput(const std::string& output);

// Trains, saves and loads a small Keras model, which is what a wheel's users do first. Returns what that showed.
absl::StatusOr<std::string> CheckModel(StepSandbox& sandbox, const v1::Spec& spec, const Environment& environment);

// Runs the lab's own script, after writing it into `input`, the sandbox's input directory. Returns its last line.
absl::StatusOr<std::string> RunLabTest(StepSandbox& sandbox, const fs::path& input, const v1::LabTest& test,
                                       const v1::Spec& spec, const Environment& environment);

}  // namespace wheelfarm
