// Reads and relabels wheels, without running anything in them.
#pragma once

#include <absl/status/statusor.h>

#include <set>
#include <string>
#include <vector>

#include "common/wheel/zip_archive.h"

namespace wheelfarm {

inline constexpr int64_t kMaxWheelBytes = int64_t{4} << 30;

// What a wheel's own metadata says. Nothing comes from its file name. The name, version and tags are safe to use in a
// path or a URL.
struct WheelInfo {
  // The normalised name, such as "tensorflow-cpu".
  std::string package;
  std::string version;
  // This is empty if the wheel has no build tag.
  std::string build_tag;
  // In each tag, alternatives are joined with dots, as in a file name.
  std::string python_tag;
  std::string abi_tag;
  std::string platform_tag;
  std::string requires_python;
  // The wheel requires at least one package outside its extras.
  bool has_dependencies = false;
  // The extras that require at least one package.
  std::set<std::string> extras;

  std::string PublicVersion() const { return version.substr(0, version.find('+')); }
  // Returns a version such as "3.9", or an empty string if the wheel is not for exactly one CPython version.
  std::string Python() const;
  bool IsForLinuxX86() const;
  std::string Tag() const;
  std::string Filename() const;
};

// Normalises a name as pip does: in lower case, with one dash for each run of dots, dashes and underscores.
std::string NormalPackageName(absl::string_view name);

// Returns the build tag of a spec's nth wheel. The first wheel has none.
std::string BuildTag(int build_number);

// A wheel that is open for reading.
struct WheelFile {
  // Reads only the metadata. Returns INVALID_ARGUMENT if the file is not a well-formed wheel.
  static absl::StatusOr<WheelFile> Open(const fs::path& path);

  // Returns whether METADATA has that requirement, in just that spelling.
  bool Requires(const std::string& requirement) const;

  ZipArchive archive;
  WheelInfo info;
  // The directory "NAME-VERSION.dist-info/", and the contents of its METADATA and RECORD files.
  std::string dist_info;
  std::string metadata;
  std::string record;
};

// Prefixes an INVALID_ARGUMENT with "not a well-formed wheel", and returns any other status unchanged.
absl::Status NotAWheel(const absl::Status& cause);

// The changes that RelabelWheel makes.
struct WheelLabel {
  // The local version label.
  std::string variant;
  std::string build_tag;
  // If this is empty, the platform tag is not changed.
  std::string platform_tag;
  // An extra, and the packages that replace its requirements. If `extra` is empty, no extra is changed.
  std::string extra;
  std::vector<std::string> extra_packages;
  // Further requirements of the wheel itself.
  std::vector<std::string> requirements;
  // `appended_code` is Python code to append to the member whose name ends in `patched_member`, if there is one. The
  // code's first line must be unique, since the code from an earlier relabelling is found by that line and replaced.
  std::string patched_member;
  std::string appended_code;
};

// Changes the wheel in place and updates its RECORD. The caller renames the file.
absl::StatusOr<WheelInfo> RelabelWheel(const fs::path& path, const WheelLabel& label);

}  // namespace wheelfarm
