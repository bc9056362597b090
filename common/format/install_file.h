// Writes the files with which people install a wheel: for pip, uv, conda, Docker and Apptainer.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

// A requirements file that pins the wheel by its hash. pip then wants a hash for every other package too, so each of
// `locked_dependencies` is a line with one. `url` is where pip finds the wheel.
std::string RequirementsFile(const v1::Wheel& wheel, const std::string& url,
                             const std::vector<std::string>& locked_dependencies);

// A format that needs nothing but the wheel's record.
struct InstallFormat {
  // The value of `get --format`, and the usual name of such a file.
  const char* name;
  const char* filename;
  // The file expects the wheel beside it, and ignores `url`. A container's build has no login to the farm.
  bool needs_download;
  std::string (*write)(const v1::Wheel& wheel, const std::string& url);
};

const std::array<InstallFormat, 4>& InstallFormats();

}  // namespace wheelfarm
