#include "common/wheel/wheel_file.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <array>
#include <map>
#include <optional>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

using Lines = std::vector<std::string>;

constexpr int64_t kMaxMetadataBytes = 32 << 20;

struct MemberText {
  std::size_t index = 0;
  std::string text;
};

struct DistInfo {
  // "NAME-VERSION", which starts the names of the .dist-info and .data directories.
  std::string stem;
  MemberText metadata;
  MemberText wheel;
  MemberText record;
};

absl::StatusOr<DistInfo> ReadDistInfo(const ZipArchive& archive) {
  static const RE2 kDistInfo(R"(([^/]+)\.dist-info/.*)");
  const std::vector<std::string> names = archive.Names();
  std::set<std::string> stems;
  for (const std::string& name : names) {
    if (std::string stem; RE2::FullMatch(name, kDistInfo, &stem)) stems.insert(stem);
  }
  if (stems.size() != 1) return absl::InvalidArgumentError("it must have exactly one .dist-info directory");
  DistInfo info;
  info.stem = *stems.begin();
  for (auto [file, member] :
       {std::pair{"METADATA", &info.metadata}, {"WHEEL", &info.wheel}, {"RECORD", &info.record}}) {
    member->index = absl::c_find(names, absl::StrCat(info.stem, ".dist-info/", file)) - names.begin();
    if (member->index == names.size()) return absl::InvalidArgumentError(absl::StrCat("it has no ", file, " file"));
    ASSIGN_OR_RETURN(member->text, archive.Read(member->index, kMaxMetadataBytes));
  }
  return info;
}

bool EndsHeaders(absl::string_view line) { return line.empty() || line == "\r"; }

bool IsHeader(absl::string_view line, absl::string_view name) {
  return absl::StartsWithIgnoreCase(line, absl::StrCat(name, ":"));
}

std::vector<std::string> Headers(absl::string_view text, absl::string_view name) {
  std::vector<std::string> values;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (EndsHeaders(line)) break;
    if (IsHeader(line, name)) values.emplace_back(absl::StripAsciiWhitespace(line.substr(name.size() + 1)));
  }
  return values;
}

std::string Header(absl::string_view text, absl::string_view name) {
  const std::vector<std::string> values = Headers(text, name);
  return values.empty() ? "" : values.front();
}

// Replaces the header's values, or adds the header after the others if it is absent.
std::string WithHeaders(absl::string_view text, absl::string_view name, const std::vector<std::string>& values) {
  std::vector<std::string> lines = absl::StrSplit(absl::StripSuffix(text, "\n"), '\n');
  const auto is_it = [&](absl::string_view line) { return IsHeader(line, name); };
  const auto end = absl::c_find_if(lines, EndsHeaders);
  auto index = std::find_if(lines.begin(), end, is_it) - lines.begin();
  lines.erase(std::remove_if(lines.begin(), end, is_it), end);
  for (const std::string& value : values) lines.insert(lines.begin() + index++, absl::StrCat(name, ": ", value));
  return absl::StrJoin(lines, "\n") + "\n";
}

absl::Status ReadTags(absl::string_view wheel_file, WheelInfo& info) {
  static const RE2 kTag(R"(([a-z0-9_.]{1,40})-([a-z0-9_.]{1,40})-([a-z0-9_.]{1,80}))");
  std::array<std::set<std::string>, 3> sets;
  for (const std::string& tag : Headers(wheel_file, "Tag")) {
    std::array<std::string, 3> parts;
    if (!RE2::FullMatch(tag, kTag, parts.data(), &parts[1], &parts[2])) {
      return absl::InvalidArgumentError("it has the malformed tag " + Quoted(tag));
    }
    for (std::size_t i = 0; i < parts.size(); ++i) sets.at(i).insert(parts.at(i));
  }
  info.python_tag = absl::StrJoin(sets[0], ".");
  info.abi_tag = absl::StrJoin(sets[1], ".");
  info.platform_tag = absl::StrJoin(sets[2], ".");
  if (sets[0].empty() || info.Tag().size() > 100) return absl::InvalidArgumentError("it has no tag, or too many");
  return absl::OkStatus();
}

// Returns the extra that a requirement belongs to, if any.
std::optional<std::string> ExtraOf(const std::string& requirement) {
  static const RE2 kExtra(R"(;.*\bextra\s*==\s*["']?([\w.-]{0,60}))");
  std::string extra;
  return RE2::PartialMatch(requirement, kExtra, &extra) ? std::optional(NormalPackageName(extra)) : std::nullopt;
}

absl::StatusOr<WheelInfo> ParseInfo(const DistInfo& files) {
  static const RE2 kVersion(
      R"(\d{1,4}(\.\d{1,8}){0,3}((a|b|rc)\d{1,4})?(\.post\d{1,8})?(\.dev\d{1,14})?(\+[a-z0-9.]+)?)");
  static const RE2 kBuildTag(R"((\d[a-zA-Z0-9_.]{0,15})?)");
  WheelInfo info;
  const std::string name = Header(files.metadata.text, "Name");
  info.package = NormalPackageName(name);
  info.version = absl::AsciiStrToLower(Header(files.metadata.text, "Version"));
  info.build_tag = Header(files.wheel.text, "Build");
  if (!IsValidName(name) || !RE2::FullMatch(info.version, kVersion) || !RE2::FullMatch(info.build_tag, kBuildTag)) {
    return absl::InvalidArgumentError(
        absl::StrCat("its name ", Quoted(name), ", version ", Quoted(info.version), " or build tag is malformed"));
  }
  RETURN_IF_ERROR(ReadTags(files.wheel.text, info));
  info.requires_python = PrintableLine(Header(files.metadata.text, "Requires-Python"), 200);
  for (const std::string& requirement : Headers(files.metadata.text, "Requires-Dist")) {
    if (const std::optional<std::string> extra = ExtraOf(requirement)) {
      info.extras.insert(*extra);
    } else {
      info.has_dependencies = true;
    }
  }
  return info;
}

std::string RecordRow(absl::string_view path, absl::string_view contents) {
  Sha256 hash;
  hash.Add(contents);
  const char* quote = absl::StrContains(path, ',') ? "\"" : "";
  return absl::StrCat(quote, path, quote, ",sha256=", absl::WebSafeBase64Escape(hash.FinishRaw()), ",", contents.size(),
                      "\n");
}

// Returns `path` under the new stem if it lies in the .dist-info or .data directory, and otherwise unchanged.
std::string Moved(absl::string_view path, absl::string_view old_stem, absl::string_view new_stem) {
  absl::string_view rest = path;
  const bool inside = absl::ConsumePrefix(&rest, old_stem) &&
                      (absl::StartsWith(rest, ".dist-info/") || absl::StartsWith(rest, ".data/"));
  return inside ? absl::StrCat(new_stem, rest) : std::string(path);
}

// `changed` maps each changed member's new path to its new contents.
std::string NewRecord(const DistInfo& files, absl::string_view stem,
                      const std::map<std::string, std::string>& changed) {
  const std::string own_path = absl::StrCat(stem, ".dist-info/RECORD");
  std::string record;
  for (absl::string_view row : absl::StrSplit(files.record.text, absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
    const absl::string_view quote = absl::ConsumePrefix(&row, "\"") ? "\"" : "";
    const std::string moved = Moved(row, files.stem, stem);
    const std::string path = moved.substr(0, moved.find(quote.empty() ? ',' : '"'));
    if (!changed.contains(path) && !absl::StartsWith(path, own_path)) absl::StrAppend(&record, quote, moved, "\n");
  }
  for (const auto& [path, contents] : changed) record += RecordRow(path, contents);
  return absl::StrCat(record, own_path, ",,\n");
}

std::string WithExtra(const std::string& metadata, const WheelLabel& label) {
  if (label.extra.empty()) return metadata;
  Lines requirements = Headers(metadata, "Requires-Dist");
  std::erase_if(requirements, [&](const std::string& requirement) { return ExtraOf(requirement) == label.extra; });
  for (const std::string& package : label.extra_packages)
    requirements.push_back(absl::StrCat(package, "; extra == '", label.extra, "'"));
  Lines extras = Headers(metadata, "Provides-Extra");
  std::erase_if(extras, [&](const std::string& extra) { return NormalPackageName(extra) == label.extra; });
  extras.push_back(label.extra);
  return WithHeaders(WithHeaders(metadata, "Provides-Extra", extras), "Requires-Dist", requirements);
}

std::string WithRequirements(const std::string& metadata, const WheelLabel& label) {
  if (label.requirements.empty()) return metadata;
  Lines requirements = Headers(metadata, "Requires-Dist");
  for (const std::string& added : label.requirements) {
    if (!absl::c_linear_search(requirements, added)) requirements.push_back(added);
  }
  return WithHeaders(metadata, "Requires-Dist", requirements);
}

std::string WithAppended(const std::string& text, const std::string& code) {
  const std::string first_line = code.substr(0, code.find('\n'));
  return absl::StrCat(absl::StripTrailingAsciiWhitespace(text.substr(0, text.find(first_line))), "\n\n\n", code);
}

std::string Stem(const WheelInfo& info) {
  return absl::StrCat(absl::StrReplaceAll(info.package, {{"-", "_"}}), "-", info.version);
}

absl::StatusOr<WheelFile> Read(const fs::path& path) {
  ASSIGN_OR_RETURN(ZipArchive archive, ZipArchive::Open(path));
  ASSIGN_OR_RETURN(DistInfo files, ReadDistInfo(archive));
  ASSIGN_OR_RETURN(WheelInfo info, ParseInfo(files));
  return WheelFile{std::move(archive), std::move(info), files.stem + ".dist-info/", std::move(files.metadata.text),
                   std::move(files.record.text)};
}

std::string NewWheelFile(const std::string& text, const WheelLabel& label) {
  std::string changed = WithHeaders(text, "Build", label.build_tag.empty() ? Lines() : Lines{label.build_tag});
  if (label.platform_tag.empty()) return changed;
  std::set<std::string> tags;
  for (const std::string& tag : Headers(text, "Tag"))
    tags.insert(tag.substr(0, tag.rfind('-') + 1) + label.platform_tag);
  return WithHeaders(changed, "Tag", {tags.begin(), tags.end()});
}

absl::StatusOr<WheelInfo> Relabel(const fs::path& path, const WheelLabel& label) {
  ASSIGN_OR_RETURN(ZipArchive archive, ZipArchive::Open(path));
  ASSIGN_OR_RETURN(const DistInfo files, ReadDistInfo(archive));
  ASSIGN_OR_RETURN(WheelInfo info, ParseInfo(files));
  info.version = absl::StrCat(info.PublicVersion(), "+", label.variant);
  info.build_tag = label.build_tag;
  if (!label.platform_tag.empty()) info.platform_tag = label.platform_tag;

  const std::string stem = Stem(info);
  const std::vector<std::string> names = archive.Names();
  std::vector<MemberText> members = {
      {files.metadata.index,
       WithRequirements(WithExtra(WithHeaders(files.metadata.text, "Version", {info.version}), label), label)},
      {files.wheel.index, NewWheelFile(files.wheel.text, label)}};
  if (!label.extra.empty()) info.extras.insert(label.extra);
  info.has_dependencies |= !label.requirements.empty();
  const auto is_to_patch = [&](const std::string& name) { return absl::EndsWith(name, label.patched_member); };
  if (const std::size_t index = absl::c_find_if(names, is_to_patch) - names.begin();
      !label.appended_code.empty() && index < names.size()) {
    ASSIGN_OR_RETURN(const std::string text, archive.Read(index, kMaxMetadataBytes));
    members.push_back({index, WithAppended(text, label.appended_code)});
  }
  std::map<std::string, std::string> changed;
  for (const MemberText& member : members) {
    changed[Moved(names[member.index], files.stem, stem)] = member.text;
    RETURN_IF_ERROR(archive.Replace(member.index, member.text));
  }
  RETURN_IF_ERROR(archive.Replace(files.record.index, NewRecord(files, stem, changed)));
  for (std::size_t member = 0; member < names.size(); ++member) {
    if (absl::StartsWith(names[member], files.stem + ".dist-info/RECORD.")) {
      RETURN_IF_ERROR(archive.Remove(member));  // A signature of the old RECORD.
    } else if (const std::string moved = Moved(names[member], files.stem, stem); moved != names[member]) {
      RETURN_IF_ERROR(archive.Rename(member, moved));
    }
  }
  RETURN_IF_ERROR(std::move(archive).Save());
  return info;
}

}  // namespace

std::string WheelInfo::Python() const {
  static const RE2 kCPython(R"(cp(\d)(\d{1,2}))");
  std::string major;
  std::string minor;
  return RE2::FullMatch(python_tag, kCPython, &major, &minor) ? absl::StrCat(major, ".", minor) : "";
}

bool WheelInfo::IsForLinuxX86() const {
  static const RE2 kLinux(R"((^|\.)(many)?linux[0-9_]*_x86_64($|\.))");
  return RE2::PartialMatch(platform_tag, kLinux);
}

std::string WheelInfo::Tag() const { return absl::StrCat(python_tag, "-", abi_tag, "-", platform_tag); }

std::string WheelInfo::Filename() const {
  return absl::StrCat(Stem(*this), build_tag.empty() ? "" : "-", build_tag, "-", Tag(), ".whl");
}

std::string NormalPackageName(absl::string_view name) {
  static const RE2 kSeparators("[-_.]+");
  std::string normal = absl::AsciiStrToLower(name);
  RE2::GlobalReplace(&normal, kSeparators, "-");
  return normal;
}

std::string BuildTag(int build_number) { return build_number > 1 ? std::to_string(build_number) : ""; }

absl::Status NotAWheel(const absl::Status& cause) {
  return absl::IsInvalidArgument(cause) ? WithContext(cause, "not a well-formed wheel") : cause;
}

absl::StatusOr<WheelFile> WheelFile::Open(const fs::path& path) {
  absl::StatusOr<WheelFile> wheel = Read(path);
  return wheel.ok() ? std::move(wheel) : NotAWheel(wheel.status());
}

bool WheelFile::Requires(const std::string& requirement) const {
  return absl::c_linear_search(Headers(metadata, "Requires-Dist"), requirement);
}

absl::StatusOr<WheelInfo> RelabelWheel(const fs::path& path, const WheelLabel& label) {
  absl::StatusOr<WheelInfo> info = Relabel(path, label);
  return info.ok() ? std::move(info) : NotAWheel(info.status());
}

}  // namespace wheelfarm
