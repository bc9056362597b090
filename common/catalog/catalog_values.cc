#include "common/catalog/catalog_values.h"

#include <re2/re2.h>

namespace wheelfarm {
namespace {

using Texts = std::vector<std::string>;

void CheckVersion(const ConfigFile& table, absl::string_view key, const std::string& text) {
  static const RE2 kVersion(R"(\d{1,5}(\.\d{1,5}){0,3})");
  if (!text.empty() && !RE2::FullMatch(text, kVersion)) table.Reject(key, "must be a version, such as \"12.5\"");
}

}  // namespace

std::string ReadVersion(const ConfigFile& table, absl::string_view key, absl::string_view fallback) {
  std::string text = table.Text(key, fallback);
  CheckVersion(table, key, text);
  return text;
}

std::string RequiredVersion(const ConfigFile& table, absl::string_view key, absl::string_view fallback) {
  return fallback.empty() && table.RequiredText(key).empty() ? "" : ReadVersion(table, key, fallback);
}

Texts ReadVersions(const ConfigFile& table, absl::string_view key, const Texts& fallback) {
  Texts versions = table.Has(key) ? table.Texts(key) : fallback;
  for (const std::string& version : versions) CheckVersion(table, key, version);
  SortVersions(versions);
  return versions;
}

VersionRange ReadRange(const ConfigFile& table, absl::string_view key) {
  const std::optional<VersionRange> range = VersionRange::Parse(table.Text(key));
  if (!range) table.Reject(key, "must be a range, such as \">=2.3,<2.10\"");
  return range.value_or(VersionRange());
}

}  // namespace wheelfarm
