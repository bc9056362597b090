// Reading and relabelling wheels. Nothing in them is run.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/base/files.h"

namespace wheelfarm {

inline constexpr int64_t kMostWheelBytes = int64_t{4} << 30;

// From a wheel's own metadata, never from its file name. Names, versions and tags are safe in a path or a URL.
struct WheelInfo {
  // Normalised: "tensorflow-cpu".
  std::string package;
  std::string version;
  // Empty if it has none.
  std::string build_tag;
  // Alternatives are joined with dots, as in a file name.
  std::string python_tag;
  std::string abi_tag;
  std::string platform_tag;
  std::string requires_python;
  // Whether it requires any package outside its extras.
  bool has_dependencies = false;

  std::string PublicVersion() const { return version.substr(0, version.find('+')); }
  // "3.9", or empty if it is not for one CPython version.
  std::string Python() const;
  bool IsForLinuxX86() const;
  std::string Tag() const;
  std::string Filename() const;
};

// As pip compares names: lower case, with one dash for each run of dots, dashes and underscores.
std::string NormalPackageName(absl::string_view name);

// The build tag of a spec's nth wheel: none for the first.
std::string BuildTag(int build_number);

// INVALID_ARGUMENT if the file is not a well-formed wheel.
absl::StatusOr<WheelInfo> ReadWheelInfo(const fs::path& path);

// Gives the wheel a local version label and a build tag, in place, and keeps its RECORD true. The caller renames it.
absl::StatusOr<WheelInfo> RelabelWheel(const fs::path& path, absl::string_view label, absl::string_view build_tag);

}  // namespace wheelfarm
