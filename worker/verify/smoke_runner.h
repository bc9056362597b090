#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "worker/build/logged_sandbox.h"
#include "worker/verify/smoke_test.h"

namespace wheelfarm {

// One run of scripts/smoke_test.py on the installed wheel, with a new problem.
class SmokeRun {
 public:
  // `device` is "cpu" or "gpu". `wrapper` goes before the Python.
  SmokeRun(LoggedSandbox& sandbox, const v1::Spec& spec, const char* device, const Environment& environment,
           std::vector<std::string> wrapper = {});

  // These return what was shown. A build failure is the wheel's fault, and any other error the worker's.
  absl::StatusOr<std::string> Import() const;
  absl::StatusOr<std::string> Product() const;

  const std::string& output() const { return output_; }

 private:
  absl::StatusOr<std::string> Explained(absl::StatusOr<std::string> verdict) const;

  const v1::Spec& spec_;
  const char* device_;
  const MatmulProblem problem_;
  std::string output_;
  absl::Status ending_;
};

// The start of the script's command.
std::vector<std::string> SmokeScript(std::vector<std::string> wrapper, const char* mode, const v1::Spec& spec);

}  // namespace wheelfarm
