// Reading and relabelling wheels. Nothing in them is run.
#pragma once

#include <absl/status/statusor.h>

#include <set>
#include <string>
#include <vector>

#include "common/wheel/zip_archive.h"

namespace wheelfarm {

inline constexpr int64_t kMaxWheelBytes = int64_t{4} << 30;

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
  // Those that require a package.
  std::set<std::string> extras;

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

// A wheel that is open for reading.
struct WheelFile {
  // INVALID_ARGUMENT if the file is not a well-formed wheel. Only its metadata is read.
  static absl::StatusOr<WheelFile> Open(const fs::path& path);

  ZipArchive archive;
  WheelInfo info;
  // "NAME-VERSION.dist-info/", and two of its files.
  std::string dist_info;
  std::string metadata;
  std::string record;
};

// Says of an INVALID_ARGUMENT that the file is not a well-formed wheel.
absl::Status NotAWheel(const absl::Status& cause);

struct WheelLabel {
  // The local version label.
  std::string variant;
  std::string build_tag;
  // Empty: it keeps its own.
  std::string platform_tag;
  // An extra, and the packages that it is to bring in place of its own. Empty: the extras are left as they are.
  std::string extra;
  std::vector<std::string> extra_packages;
  // Python code for the end of the member whose name ends so, if there is one. Its first line must be its own, since
  // what an earlier labelling put there is known by that line, and is replaced.
  std::string patched_member;
  std::string appended_code;
};

// Changes the wheel in place, and keeps its RECORD true. The caller renames it.
absl::StatusOr<WheelInfo> RelabelWheel(const fs::path& path, const WheelLabel& label);

}  // namespace wheelfarm
