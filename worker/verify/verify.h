// Runs the checks of a wheel, and writes its report.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/inspection.pb.h"
#include "wheelfarm/v1/wheel.pb.h"
#include "wheelfarm/v1/workers.pb.h"
#include "worker/verify/install.h"

namespace wheelfarm {

// A wheel in the task's input directory, under its own file name.
struct WheelUnderTest {
  WheelInfo info;
  // This is INVALID_ARGUMENT if the wheel is malformed, and then `info` is empty.
  absl::StatusOr<v1::Inspection> inspection;
};

// Checks one wheel, in a new sandbox that has nothing of the build. Call one of its Verify methods, once. Its arguments
// must outlive it.
class WheelVerifier {
 public:
  // `qemu` is the path of a static qemu-x86_64, or empty if the machine has none.
  WheelVerifier(const WheelUnderTest& wheel, const v1::Spec& spec, const v1::LabTest& lab_test,
                const ProbedToolchain& toolchain, const Catalog& catalog, fs::path qemu, const LayerClient& layers,
                SandboxFactory& sandboxes, const TaskControl& task)
      : wheel_(wheel),
        spec_(spec),
        lab_test_(lab_test),
        toolchain_(toolchain),
        catalog_(catalog),
        qemu_(std::move(qemu)),
        layers_(layers),
        sandboxes_(sandboxes),
        task_(task) {}

  // Runs every check that the spec calls for. Returns a build failure if a check failed, and another error if a
  // required check could not run.
  absl::Status VerifyAll();

  // Runs only the GPU check, for a wheel that has passed the others. It is a build failure too if that cannot run.
  absl::Status VerifyOnGpu();

  // Returns what was checked, whatever the outcome.
  const v1::Report& report() const { return report_; }

 private:
  absl::Status RunCpuChecks();
  absl::Status RunGpuCheck();
  absl::StatusOr<std::string> Install();
  absl::Status Record(const char* name, const absl::StatusOr<std::string>& outcome);
  void AddToReport(const char* name, v1::Check::Result result, const std::string& detail);
  absl::StatusOr<std::string> UnlessBeyondLimits(absl::StatusOr<std::string> outcome) const;
  bool HasCudaFromPip() const;

  const WheelUnderTest& wheel_;
  const v1::Spec& spec_;
  const v1::LabTest& lab_test_;
  const ProbedToolchain& toolchain_;
  const Catalog& catalog_;
  const fs::path qemu_;
  const LayerClient& layers_;
  SandboxFactory& sandboxes_;
  const TaskControl task_;
  v1::Report report_;
  std::unique_ptr<StepSandbox> sandbox_;
  Installation installation_;
};

}  // namespace wheelfarm
