#pragma once

#include <absl/status/status.h>

#include <string>

#include "cli/workflow/delivery.h"

namespace wheelfarm {

// Prints a file that installs the wheel, in the format of that name. If the file cannot refer to the farm, the wheel is
// downloaded too. `python` is the interpreter that resolves the dependencies of a requirements file, or empty.
absl::Status PrintInstallFile(v1::Wheel wheel, const std::string& format, const std::string& python,
                              const DownloadOptions& download, const FarmSession& farm, const ResultPrinter& printer);

}  // namespace wheelfarm
