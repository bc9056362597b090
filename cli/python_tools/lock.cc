#include "cli/python_tools/lock.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <iostream>

#include "cli/python_tools/run.h"
#include "common/base/status.h"
#include "common/checks/report.h"

namespace wheelfarm {

absl::StatusOr<std::vector<std::string>> LockDependencies(const v1::Wheel& wheel, const std::string& url,
                                                          const std::string& python, const CancellationToken& stop) {
  if (!wheel.has_dependencies()) return std::vector<std::string>();
  std::cerr << "resolving the wheel's dependencies with pip\n";
  ASSIGN_OR_RETURN(const ScratchDirectory scratch, ScratchDirectory::Create(SystemTempDirectory()));
  ASSIGN_OR_RETURN(const fs::path interpreter, CreateVenv(python, wheel.spec().python(), scratch.path(), stop));
  const fs::path lines = scratch.path() / "lines";
  std::vector<std::string> argv = {interpreter, DataDirectory() / "command-scripts/lock_dependencies.py", lines,
                                   absl::StrCat(WithExtra(wheel.spec().package(), wheel.extra()), " @ ", url)};
  absl::c_copy(ExtraPipArguments(wheel), std::back_inserter(argv));
  RETURN_IF_ERROR(WithContext(RunQuietly(argv, scratch.path(), stop), "pip cannot resolve the wheel's dependencies"));
  ASSIGN_OR_RETURN(const std::string text, ReadFile(lines));
  return std::vector<std::string>(absl::StrSplit(text, '\n', absl::SkipEmpty()));
}

}  // namespace wheelfarm
