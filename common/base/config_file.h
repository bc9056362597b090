// Reads the TOML files that people write: configs, catalogs, profiles and diagnosis rules.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

// One table of a TOML file. A getter that meets a bad value returns its fallback and records the error, so read every
// key and then call Finish once. Copies share the file. It is not thread-safe.
class ConfigFile {
 public:
  // Returns INVALID_ARGUMENT, naming the file and line, if the file cannot be read or parsed.
  static absl::StatusOr<ConfigFile> Load(const fs::path& path);
  // Parses UTF-8 `text`. `path` is used only in errors and to resolve relative paths.
  static absl::StatusOr<ConfigFile> Parse(const std::string& text, const fs::path& path);

  // Returns a string value. A number is returned as it was written, so `python = 3.10` gives "3.10".
  std::string Text(absl::string_view key, absl::string_view fallback = "") const;
  std::string RequiredText(absl::string_view key) const;
  // Returns a list of strings. A single value counts as a list of one.
  std::vector<std::string> Texts(absl::string_view key) const;
  // Returns each item of a list as a list of its own: [1, [2, 3]] gives {{"1"}, {"2", "3"}}.
  std::vector<std::vector<std::string>> TextLists(absl::string_view key) const;
  bool HasNestedLists(absl::string_view key) const;
  bool Has(absl::string_view key) const;
  // Returns an absolute path, or an empty one if the key is absent. "~/" is the home directory, and a relative path
  // starts at the file's directory.
  fs::path Path(absl::string_view key) const;
  std::vector<fs::path> Paths(absl::string_view key) const;
  int64_t Integer(absl::string_view key, int64_t fallback, int64_t min_value, int64_t max_value) const;
  bool Boolean(absl::string_view key, bool fallback) const;
  // Returns the [key] table, if there is one.
  std::optional<ConfigFile> Section(absl::string_view key) const;
  // Returns the [[key]] tables.
  std::vector<ConfigFile> Tables(absl::string_view key) const;

  // Records an error that the caller found, at the key's line.
  void Reject(absl::string_view key, absl::string_view problem) const;

  // Returns the file's first error. A key that no getter asked for is an error.
  absl::Status Finish() const;

 private:
  struct File;
  struct Table;
  ConfigFile(std::shared_ptr<File> file, Table* table) : file_(std::move(file)), table_(table) {}

  std::shared_ptr<File> file_;
  Table* table_;  // Owned by the file.
};

}  // namespace wheelfarm
