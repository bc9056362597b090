#include "cli/matrix.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <set>

#include "common/base/config_file.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/request/request.h"
#include "common/request/request_flags.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {
namespace {

// One flag's values in one cell.
using Value = std::vector<std::string>;

struct Axis {
  std::string flag;
  std::vector<Value> values;
};

// For each axis that it names, the places that it matches.
using Exclusion = std::map<std::size_t, std::set<std::size_t>>;

// A key may be written as the flag is, or with an underscore.
std::string KeyOf(const ConfigFile& table, const std::string& flag) {
  std::string key = absl::StrReplaceAll(flag, {{"-", "_"}});
  return table.Has(key) ? key : flag;
}

std::vector<Value> ReadValues(const ConfigFile& table, const SpecFlag& flag) {
  const std::string key = KeyOf(table, flag.name);
  if (!table.Has(key)) return {};
  if (flag.kind == SpecFlag::kRepeated && !table.HoldsInnerLists(key)) return {table.Texts(key)};
  std::vector<Value> values = table.TextLists(key);
  if (values.empty()) table.Reject(key, "is an empty list; give it a value, or leave it out");
  if (flag.kind == SpecFlag::kSingle && table.HoldsInnerLists(key))
    table.Reject(key, "takes one value to a cell; write one plain list");
  return values;
}

// One spelling of a value, in dotted parts so that a series covers its releases. What does not parse stays as it is.
std::string Meaning(const std::string& flag, const Value& value, const Catalog& catalog) {
  std::string typed = absl::StrJoin(value, " ");
  v1::Request request;
  if (flag == "source" || flag == "ref" || !SetTextField(flag, PrintableLine(typed), request)) return typed;
  const absl::StatusOr<ParsedRequest> parsed = ParseRequest(request, catalog);
  if (!parsed.ok()) return LowerAndTrim(typed);
  if (flag == "cuda") return parsed->cuda.value_or("default").empty() ? "none" : parsed->cuda.value_or("default");
  if (flag == "compiler")
    return parsed->compiler + (parsed->compiler_version.empty() ? "" : "." + parsed->compiler_version);
  if (flag == "isa") return "with " + absl::StrJoin(parsed->AllIsa(catalog), " ");
  if (flag == "caps")
    return absl::StrJoin(parsed->caps, " ",
                         [](std::string* out, const Capability& c) { absl::StrAppend(out, c.number); });
  const std::string version =
      absl::StrCat(parsed->tf, parsed->cudnn, parsed->nccl, parsed->python, parsed->bazel, parsed->glibc);
  return version.empty() ? LowerAndTrim(typed) : version;
}

Exclusion ReadExclusion(const ConfigFile& table, const std::vector<Axis>& axes, const Catalog& catalog) {
  Exclusion exclusion;
  for (const SpecFlag& flag : kSpecFlags) {
    const auto axis = absl::c_find_if(axes, [&](const Axis& other) { return other.flag == flag.name; });
    for (const Value& value : ReadValues(table, flag)) {
      const std::string wanted = Meaning(flag.name, value, catalog);
      bool matches_some = false;
      for (std::size_t place = 0; axis != axes.end() && place < axis->values.size(); ++place) {
        const std::string meaning = Meaning(flag.name, axis->values[place], catalog);
        if (meaning != wanted && (wanted.empty() || !VersionMatches(meaning, wanted))) continue;
        exclusion[axis - axes.begin()].insert(place);
        matches_some = true;
      }
      if (!matches_some) {
        table.Reject(KeyOf(table, flag.name),
                     absl::StrCat("is ", Quoted(absl::StrJoin(value, ",")),
                                  " in an exclusion, and in no cell; correct it or leave it out"));
      }
    }
  }
  return exclusion;
}

// A CPU cell has no use for what the matrix says of GPUs.
void DropGpuFlags(const Catalog& catalog, SpecFlags& flags) {
  const auto cuda = flags.find("cuda");
  if (cuda == flags.end() || Meaning("cuda", cuda->second, catalog) != "none") return;
  for (const char* flag : {"caps", "cudnn", "nccl"}) flags.erase(flag);
  if (!flags.contains("feature")) return;
  Value features = absl::StrSplit(absl::StrJoin(flags["feature"], ","), ',', absl::SkipWhitespace());
  std::erase_if(features, [&](const std::string& feature) {
    v1::Request request;
    request.add_feature(PrintableLine(feature));
    return ParseRequest(request, catalog).value_or(ParsedRequest()).wants_gpu;
  });
  flags["feature"] = features;
}

std::string TitleOf(const SpecFlags& flags, const std::vector<Axis>& axes) {
  const bool one_cell = absl::c_all_of(axes, [](const Axis& axis) { return axis.values.size() == 1; });
  std::vector<std::string> words;
  for (const Axis& axis : axes) {
    if ((axis.values.size() == 1 && !one_cell) || !flags.contains(axis.flag)) continue;
    for (const std::string& value : flags.at(axis.flag)) words.insert(words.end(), {"--" + axis.flag, value});
  }
  return PrintableLine(ShellCommand(words));
}

std::vector<MatrixCell> Expand(const std::vector<Axis>& axes, const std::vector<Exclusion>& exclusions,
                               std::size_t count, const Catalog& catalog) {
  std::vector<MatrixCell> cells;
  std::set<SpecFlags> seen;
  std::vector<std::size_t> places(axes.size());
  for (std::size_t number = 0; number < count; ++number) {
    SpecFlags flags;
    for (std::size_t axis = axes.size(), rest = number; axis-- > 0; rest /= axes[axis].values.size()) {
      places[axis] = rest % axes[axis].values.size();
      flags[axes[axis].flag] = axes[axis].values[places[axis]];
    }
    const auto excludes = [&](const Exclusion& exclusion) {
      return absl::c_all_of(exclusion, [&](const auto& term) { return term.second.contains(places[term.first]); });
    };
    if (absl::c_any_of(exclusions, excludes)) continue;
    DropGpuFlags(catalog, flags);
    if (seen.insert(flags).second) cells.push_back({TitleOf(flags, axes), flags});
  }
  return cells;
}

}  // namespace

absl::StatusOr<std::vector<MatrixCell>> ReadMatrix(const fs::path& path) {
  ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Load(path));
  const bool sample = file.Boolean("sample", false);
  std::vector<Axis> axes;
  double count = 1;
  for (const SpecFlag& flag : kSpecFlags) {
    if (std::vector<Value> values = ReadValues(file, flag); !values.empty()) {
      count *= static_cast<double>(values.size());
      axes.push_back({flag.name, std::move(values)});
    }
  }
  const std::vector<ConfigFile> tables = file.Tables("exclude");
  if (count > kMaxCells || std::ssize(tables) > kMaxCells) {
    return absl::FailedPreconditionError(
        absl::StrFormat("%s has %.0f cells and %d exclusions, over the limit of 1,000 each; split it", path.string(),
                        count, tables.size()));
  }
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  std::vector<Exclusion> exclusions;
  exclusions.reserve(tables.size());
  for (const ConfigFile& table : tables) exclusions.push_back(ReadExclusion(table, axes, catalog));
  RETURN_IF_ERROR(file.Finish());
  std::vector<MatrixCell> cells = Expand(axes, exclusions, static_cast<std::size_t>(count), catalog);
  if (cells.empty())
    return absl::InvalidArgumentError(path.string() +
                                      " excludes every cell; give each [[exclude]] the keys of those to leave out");
  for (MatrixCell& cell : cells) {
    if (sample) cell.flags["sample"] = {"true"};
  }
  return cells;
}

}  // namespace wheelfarm
