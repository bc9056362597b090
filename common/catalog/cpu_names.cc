#include "common/catalog/cpu_names.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "common/base/process.h"
#include "common/base/status.h"

namespace wheelfarm {

std::unique_ptr<RE2> ReadNamePatterns(const ConfigFile& table) {
  const std::string any = absl::StrReplaceAll(absl::StrJoin(table.Texts("match"), "|"), {{" ", "[ _-]?"}});
  auto pattern = std::make_unique<RE2>(absl::StrCat(R"(\b()", any, R"()\b)"), RE2::Quiet);
  if (any.empty() || !pattern->ok()) table.Reject("match", "must be a list of RE2 patterns");
  return pattern;
}

absl::StatusOr<CpuNames> CpuNames::Read() {
  ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Load(DataDirectory() / "catalog/names/cpus.toml"));
  CpuNames names;
  for (const ConfigFile& table : file.Tables("model")) {
    names.rules_.emplace_back(
        ReadNamePatterns(table),
        Model{.text = "", .cpu = table.RequiredText("cpu"), .is_family = table.Boolean("family", false)});
  }
  for (const ConfigFile& table : file.Tables("without"))
    names.cpu_without_[table.RequiredText("feature")] = table.RequiredText("cpu");
  RETURN_IF_ERROR(file.Finish());
  return names;
}

absl::StatusOr<const CpuNames*> CpuNames::Shipped() {
  static const absl::StatusOr<CpuNames> kNames = Read();
  if (!kNames.ok()) return absl::InternalError(kNames.status().message());
  return &*kNames;
}

std::vector<CpuNames::Model> CpuNames::Extract(std::string& text) const {
  std::vector<Model> models;
  for (const auto& [pattern, model] : rules_) {
    for (re2::StringPiece match; RE2::PartialMatch(text, *pattern, &match);) {
      models.emplace_back(model).text = std::string(match);
      // The comma keeps the words on its two sides from being read as one name.
      text.replace(match.data() - text.data(), match.size(), " , ");
    }
  }
  return models;
}

}  // namespace wheelfarm
