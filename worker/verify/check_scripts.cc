#include "worker/verify/check_scripts.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <re2/re2.h>

#include <csignal>
#include <random>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/verify/install.h"

namespace wheelfarm {

std::vector<std::string> CheckScript(const char* name, const std::vector<std::string>& arguments) {
  std::vector<std::string> argv = {kEnvironmentPython, "-E", "-s", fs::path(kScriptDirectory) / name};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  return argv;
}

absl::Status RunCheckScript(StepSandbox& sandbox, const std::vector<std::string>& argv, const Environment& environment,
                            std::string& output) {
  const absl::Status status = sandbox.Run({kVerifyStep, argv}, environment, &output);
  // SIGKILL is how the kernel ends a process for lack of memory.
  return sandbox.last_exit().status == 128 + SIGKILL ? AsWorkerFault(status) : status;
}

std::vector<std::string> SmokeScript(std::vector<std::string> wrapper, const char* mode, const v1::Spec& spec) {
  for (std::string& word : CheckScript("smoke_test.py", {mode, spec.module()})) wrapper.push_back(std::move(word));
  return wrapper;
}

SmokeRun::SmokeRun(StepSandbox& sandbox, const v1::Spec& spec, const char* device, const Environment& environment,
                   std::vector<std::string> wrapper)
    : spec_(spec), device_(device), problem_(MatmulProblem::FromSeed(std::random_device()())) {
  std::vector<std::string> argv = SmokeScript(std::move(wrapper), device, spec);
  argv.insert(argv.end(), {problem_.left_json, problem_.right_json});
  exit_ = RunCheckScript(sandbox, argv, environment, output_);
}

absl::StatusOr<std::string> SmokeRun::Import() const { return Classify(ValidateImport(output_, spec_)); }

absl::StatusOr<std::string> SmokeRun::Product() const {
  return exit_.ok() ? Classify(ValidateProduct(output_, problem_, device_)) : exit_;
}

// If the script stopped before it printed a value, the way that it exited is the reason.
absl::StatusOr<std::string> SmokeRun::Classify(absl::StatusOr<std::string> result) const {
  if (result.ok()) return result;
  return absl::IsNotFound(result.status()) && !exit_.ok() ? exit_ : BuildFailure(result.status().message());
}

absl::StatusOr<std::string> ValidateModelOutput(const std::string& output) {
  // Probabilities that were summed in another order differ by far less than this.
  constexpr double kMaxDrift = 1e-4;
  double first = 0;
  double last = 0;
  int right = 0;
  int images = 0;
  double drift = 0;
  if (!RE2::FullMatch(ReportedValue(output, "losses").value_or(""), "(.+),(.+)", &first, &last) ||
      !RE2::FullMatch(ReportedValue(output, "right").value_or(""), R"((\d+)/(\d+))", &right, &images) ||
      !absl::SimpleAtod(ReportedValue(output, "drift").value_or(""), &drift)) {
    return BuildFailure("the model's script ended early");
  }
  // These are written so that a NaN fails.
  if (!(last < first / 2) || right < images) {
    return BuildFailure(
        absl::StrFormat("the model did not learn: its loss went from %.3g to %.3g, and it had %d of %d images right",
                        first, last, right, images));
  }
  if (!(drift <= kMaxDrift))
    return BuildFailure(absl::StrFormat("the loaded model's answers differ from the saved one's by %.3g", drift));
  return absl::StrFormat(
      "a convolutional Keras model learnt %d images, and gave the same answers after it was saved and loaded", images);
}

absl::StatusOr<std::string> CheckModel(StepSandbox& sandbox, const v1::Spec& spec, const Environment& environment) {
  std::string output;
  RETURN_IF_ERROR(RunCheckScript(sandbox, CheckScript("train_model.py", {spec.module()}), environment, output));
  return ValidateModelOutput(output);
}

absl::StatusOr<std::string> RunLabTest(StepSandbox& sandbox, const fs::path& input, const v1::LabTest& test,
                                       const v1::Spec& spec, const Environment& environment) {
  constexpr const char* kFilename = "lab_test.py";
  RETURN_IF_ERROR(WriteFile(input / kFilename, test.script()));
  const std::string title = absl::StrCat(test.name(), " (SHA-256 ", Sha256Hex(test.script()).substr(0, 12), ")");
  std::string output;
  // Without -u, what the script printed would follow its traceback.
  const absl::Status status = RunCheckScript(
      sandbox, {kEnvironmentPython, "-E", "-s", "-u", SandboxInputPath(kFilename), spec.module()}, environment, output);
  const std::string last_line = PrintableLine(LastLine(output), 300);
  const std::string said = last_line.empty() ? "" : ": " + last_line;
  if (IsBuildFailure(status))
    return BuildFailure(absl::StrCat(title, " exited with ", sandbox.last_exit().status, said));
  RETURN_IF_ERROR(status);
  return absl::StrCat(title, " succeeded", said);
}

}  // namespace wheelfarm
