// Reading the TOML files that people write.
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

// One table of a file. A getter that meets a bad value returns the fallback and notes the error, so read every key
// and then call Finish once.
class ConfigFile {
 public:
  // INVALID_ARGUMENT, with the file and line, if it cannot be read or parsed.
  static absl::StatusOr<ConfigFile> Load(const fs::path& path);
  // Of text in UTF-8 that `path` only names.
  static absl::StatusOr<ConfigFile> Parse(const std::string& text, const fs::path& path);

  // A number counts as the text that was typed, so `python = 3.10` is "3.10".
  std::string Text(absl::string_view key, absl::string_view fallback = "") const;
  std::string RequiredText(absl::string_view key) const;
  // One value counts as a list of one.
  std::vector<std::string> Texts(absl::string_view key) const;
  // Each item of a list, itself as a list: [1, [2, 3]] gives {{"1"}, {"2", "3"}}.
  std::vector<std::vector<std::string>> TextLists(absl::string_view key) const;
  bool HoldsInnerLists(absl::string_view key) const;
  bool Has(absl::string_view key) const;
  // Absolute: "~/" is the home directory, and a relative path starts at the file's directory. Empty if absent.
  fs::path Path(absl::string_view key) const;
  std::vector<fs::path> Paths(absl::string_view key) const;
  int64_t Integer(absl::string_view key, int64_t fallback, int64_t min_value, int64_t max_value) const;
  bool Boolean(absl::string_view key, bool fallback) const;
  // The [key] table.
  std::optional<ConfigFile> Section(absl::string_view key) const;
  // The [[key]] tables.
  std::vector<ConfigFile> Tables(absl::string_view key) const;

  // Notes an error of the caller's own, at the key's line.
  void Reject(absl::string_view key, absl::string_view problem) const;

  // The file's first error. A key that nothing asked for is one.
  absl::Status Finish() const;

 private:
  struct File;
  struct Table;
  ConfigFile(std::shared_ptr<File> file, Table* table) : file_(std::move(file)), table_(table) {}

  std::shared_ptr<File> file_;
  Table* table_;  // Owned by the file.
};

}  // namespace wheelfarm
