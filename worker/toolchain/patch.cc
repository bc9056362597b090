#include "worker/toolchain/patch.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/recipe/sandbox_paths.h"

namespace wheelfarm {

absl::StatusOr<SandboxLayout> PatchToolchain(SandboxLayout layout, const std::vector<BuildStep>& steps,
                                             SandboxFactory& sandboxes) {
  if (steps.empty()) return layout;
  ASSIGN_OR_RETURN(std::unique_ptr<StepSandbox> sandbox, sandboxes.StartForTaskCode(layout, "toolchain"));
  for (const BuildStep& step : steps) RETURN_IF_ERROR(sandbox->Run(step));
  const fs::path output = sandbox->layout().output();
  sandbox.reset();
  ASSIGN_OR_RETURN(const std::vector<fs::path> copies, ListTree(output));
  for (const fs::path& copy : copies) {
    if (std::error_code error; !fs::is_regular_file(fs::symlink_status(copy, error))) continue;
    const fs::path original = "/" / copy.lexically_relative(output);
    if (IsWithin(original, fs::path(kPartDirectory).parent_path()) && !IsWithin(original, kPartDirectory)) {
      return BuildFailure(
          absl::StrCat("a toolchain patch changes ", PrintableLine(original.string()), ", which is the farm's own"));
    }
    layout.read_only[original] = copy;
  }
  return layout;
}

}  // namespace wheelfarm
