#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/config_file.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/cpu_names.h"
#include "common/machine/pasted_parts.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxSystemLineBytes = 1000;
constexpr std::size_t kMaxPythons = 8;

absl::StatusOr<std::vector<PastedSystem::Distribution>> ReadDistributions() {
  ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Load(DataDirectory() / "catalog/names/systems.toml"));
  std::vector<PastedSystem::Distribution> distributions;
  for (const ConfigFile& table : file.Tables("system"))
    distributions.push_back({ReadNamePatterns(table), table.RequiredText("glibc")});
  RETURN_IF_ERROR(file.Finish());
  return distributions;
}

}  // namespace

absl::StatusOr<PastedSystem> PastedSystem::Make() {
  static const absl::StatusOr<std::vector<Distribution>> kDistributions = ReadDistributions();
  if (!kDistributions.ok()) return absl::InternalError(kDistributions.status().message());
  return PastedSystem(*kDistributions);
}

bool PastedSystem::Read(const std::string& line) {
  static const RE2 kPython(R"((?:^|[^/\\\w])(?:c?python3?)(?: version)?[\s:="|*v(-]*([23]\.\d{1,2})\b)");
  static const RE2 kGlibc(R"((?:^ldd \(.*\)|\b(?:glibc|gnu libc|libc6)(?: version)?)[\s:="|*(-]*(2\.\d{1,2})\b)");
  const std::string lower = LowerAndTrim(line.substr(0, kMaxSystemLineBytes));
  std::string python;
  if (RE2::PartialMatch(lower, kPython, &python) && pythons_.size() < kMaxPythons &&
      !absl::c_linear_search(pythons_, python))
    pythons_.push_back(python);
  std::string glibc;
  if (RE2::PartialMatch(lower, kGlibc, &glibc) && (glibc_.empty() || VersionAtLeast(glibc_, glibc))) glibc_ = glibc;
  const bool has_platform = ReadPlatform(lower);
  return ReadDistribution(lower) || has_platform || !python.empty() || !glibc.empty();
}

bool PastedSystem::ReadPlatform(const std::string& line) {
  // The architecture comes from uname, or from lscpu, whose labels are translated.
  static const RE2 kArchitecture(
      R"((?:^|^linux .* |(?::|：)\s*|(?:os|platform)\b.*[ (])(x86[_-]64|aarch64|arm64|armv[5-8]l|ppc64le|s390x|riscv64|i686))"
      R"((?: gnu/linux)?\W*$)");
  static const RE2 kArmBoard(R"(\b(?:jetson|raspberry pi|raspbian|apple m\d)\b)");
  static const RE2 kOtherSystem(R"(\b(windows) (?:7|8|10|11|server)\b|\b(darwin|mac ?os|os x|freebsd|alpine)\b)");
  static const RE2 kLinux(R"(^linux \S+ \d|\bwsl2?\b)");
  std::string architecture;
  if (RE2::PartialMatch(line, kArmBoard)) architecture = "aarch64";
  RE2::PartialMatch(line, kArchitecture, &architecture);
  if (!architecture.empty()) architecture_ = architecture == "x86-64" ? "x86_64" : architecture;
  is_linux_ |= RE2::PartialMatch(line, kLinux);
  std::string windows;
  std::string other;
  const bool names_another = RE2::PartialMatch(line, kOtherSystem, &windows, &other);
  if (names_another) other_system_ = windows + other;
  return !architecture.empty() || names_another;
}

bool PastedSystem::ReadDistribution(const std::string& line) {
  static const RE2 kName(R"(^(?:id|name|distrib_id|distributor id)[=:]\W*([a-z !_-]+))");
  static const RE2 kVersion(R"(^(?:version_id|distrib_release|release)[=:]\W*([\d.]+))");
  static const RE2 kFillerWords(R"((?:\s*\b(?:gnu/|linux\b|enterprise\b|release\b|server\b|desktop\b|stream\b))+\s*)");
  // A kernel or a compiler may have been built for another system than it runs on.
  static const RE2 kIrrelevant(R"(^linux \S+ \d|^linux version|\(ubuntu \d|\(debian \d|\(red hat \d|^ldd )");
  if (RE2::PartialMatch(line, kIrrelevant)) return false;
  const bool is_part =
      RE2::PartialMatch(line, kName, &release_name_) || RE2::PartialMatch(line, kVersion, &release_version_);
  std::string text = is_part ? absl::StrCat(release_name_, " ", release_version_) : line;
  RE2::GlobalReplace(&text, kFillerWords, " ");
  for (const Distribution& distribution : distributions_) {
    std::string name;
    if (!RE2::PartialMatch(text, *distribution.pattern, &name)) continue;
    if (distribution_.empty() || !VersionAtLeast(distribution.glibc, distributions_glibc_)) {
      distribution_ = name;
      distributions_glibc_ = distribution.glibc;
    }
    return true;
  }
  return false;
}

void PastedSystem::Finish(v1::Machine& machine, PastedNotes& notes) const {
  // A Linux may run inside another system, but Alpine is one that has no glibc.
  const bool has_glibc = !glibc_.empty() || !distribution_.empty();
  if (!other_system_.empty() && !has_glibc && (!is_linux_ || other_system_ == "alpine")) {
    machine.set_platform(other_system_ == "alpine" ? "Alpine Linux, with musl" : other_system_);
  } else if (!architecture_.empty()) {
    machine.set_platform("linux-" + architecture_);
  }
  if (!machine.platform().empty()) notes.read.push_back(machine.platform());

  std::vector<std::string> pythons = pythons_;
  SortVersions(pythons);
  if (pythons.empty()) {
    notes.missing.emplace_back("Python");
  } else {
    machine.set_python(pythons.back());
    notes.read.push_back("Python " + pythons.back());
  }
  if (pythons.size() > 1)
    notes.remarks.push_back("of Python " + JoinWithAnd(pythons) + " the newest was taken; --python chooses");

  machine.set_glibc(glibc_.empty() ? distributions_glibc_ : glibc_);
  if (has_glibc) {
    notes.read.push_back(
        absl::StrCat("glibc ", machine.glibc(), glibc_.empty() ? ", which is that of " + Quoted(distribution_) : ""));
  } else {
    notes.missing.emplace_back("glibc");
  }
}

}  // namespace wheelfarm
