#include "worker/verify/model_check.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "worker/verify/smoke_runner.h"

namespace wheelfarm {
namespace {

// Of probabilities. Sums in another order differ by far less.
constexpr double kMaxDrift = 1e-4;

}  // namespace

absl::StatusOr<std::string> JudgeModel(const std::string& output) {
  double first = 0;
  double last = 0;
  int right = 0;
  int images = 0;
  double drift = 0;
  if (!RE2::FullMatch(Said(output, "losses").value_or(""), "(.+),(.+)", &first, &last) ||
      !RE2::FullMatch(Said(output, "right").value_or(""), R"((\d+)/(\d+))", &right, &images) ||
      !absl::SimpleAtod(Said(output, "drift").value_or(""), &drift)) {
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

absl::StatusOr<std::string> CheckModel(LoggedSandbox& sandbox, const v1::Spec& spec, const Environment& environment) {
  std::string output;
  RETURN_IF_ERROR(RunCheckScript(sandbox, CheckScript("train_model.py", {spec.module()}), environment, output));
  return JudgeModel(output);
}

}  // namespace wheelfarm
