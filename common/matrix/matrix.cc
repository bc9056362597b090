#include "common/matrix/matrix.h"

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

// The values that one flag has in one cell.
using AxisValue = std::vector<std::string>;

struct Axis {
  std::string flag;
  std::vector<AxisValue> values;
};

// One [[exclude]] table. It maps the index of each axis that it names to the indexes of the values that it matches.
using Exclusion = std::map<std::size_t, std::set<std::size_t>>;

// A key may be written as the flag is, or with an underscore.
std::string KeyForFlag(const ConfigFile& table, const std::string& flag) {
  std::string key = absl::StrReplaceAll(flag, {{"-", "_"}});
  return table.Has(key) ? key : flag;
}

std::vector<AxisValue> ReadAxisValues(const ConfigFile& table, const RequestFlag& flag) {
  const std::string key = KeyForFlag(table, flag.name);
  if (!table.Has(key)) return {};
  if (flag.kind == RequestFlag::kRepeated && !table.HasNestedLists(key)) return {table.Texts(key)};
  std::vector<AxisValue> values = table.TextLists(key);
  if (values.empty()) table.Reject(key, "is an empty list; give it a value, or leave it out");
  if (flag.kind == RequestFlag::kSingle && table.HasNestedLists(key))
    table.Reject(key, "takes one value to a cell; write one plain list");
  return values;
}

// Returns one spelling for all the ways to write a value. It has dotted parts, so that a series matches its releases.
// A value that does not parse is returned as it was typed.
std::string CanonicalValue(const std::string& flag, const AxisValue& value, const Catalog& catalog) {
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
  for (const RequestFlag& flag : kRequestFlags) {
    const auto axis = absl::c_find_if(axes, [&](const Axis& other) { return other.flag == flag.name; });
    for (const AxisValue& value : ReadAxisValues(table, flag)) {
      const std::string wanted = CanonicalValue(flag.name, value, catalog);
      bool has_match = false;
      for (std::size_t index = 0; axis != axes.end() && index < axis->values.size(); ++index) {
        const std::string candidate = CanonicalValue(flag.name, axis->values[index], catalog);
        if (candidate != wanted && (wanted.empty() || !VersionMatches(candidate, wanted))) continue;
        exclusion[axis - axes.begin()].insert(index);
        has_match = true;
      }
      if (!has_match) {
        table.Reject(KeyForFlag(table, flag.name),
                     absl::StrCat("is ", Quoted(absl::StrJoin(value, ",")),
                                  " in an exclusion, and in no cell; correct it or leave it out"));
      }
    }
  }
  return exclusion;
}

// A cell with cuda = "none" would be refused if it had the GPU flags that are meant for the other cells.
void DropGpuFlags(const Catalog& catalog, RequestArgs& args) {
  const auto cuda = args.find("cuda");
  if (cuda == args.end() || CanonicalValue("cuda", cuda->second, catalog) != "none") return;
  for (const char* flag : {"caps", "cudnn", "nccl"}) args.erase(flag);
  if (!args.contains("feature")) return;
  AxisValue features = absl::StrSplit(absl::StrJoin(args["feature"], ","), ',', absl::SkipWhitespace());
  std::erase_if(features, [&](const std::string& feature) {
    v1::Request request;
    request.add_feature(PrintableLine(feature));
    return ParseRequest(request, catalog).value_or(ParsedRequest()).wants_gpu;
  });
  args["feature"] = features;
}

std::string CellTitle(const RequestArgs& args, const std::vector<Axis>& axes) {
  const bool one_cell = absl::c_all_of(axes, [](const Axis& axis) { return axis.values.size() == 1; });
  std::vector<std::string> words;
  for (const Axis& axis : axes) {
    if ((axis.values.size() == 1 && !one_cell) || !args.contains(axis.flag)) continue;
    for (const std::string& value : args.at(axis.flag)) words.insert(words.end(), {"--" + axis.flag, value});
  }
  return PrintableLine(ShellCommand(words));
}

std::vector<MatrixCell> ExpandMatrix(const std::vector<Axis>& axes, const std::vector<Exclusion>& exclusions,
                                     std::size_t count, const Catalog& catalog) {
  std::vector<MatrixCell> cells;
  std::set<RequestArgs> seen;
  std::vector<std::size_t> indexes(axes.size());
  for (std::size_t number = 0; number < count; ++number) {
    RequestArgs args;
    for (std::size_t axis = axes.size(), rest = number; axis-- > 0; rest /= axes[axis].values.size()) {
      indexes[axis] = rest % axes[axis].values.size();
      args[axes[axis].flag] = axes[axis].values[indexes[axis]];
    }
    const auto excludes = [&](const Exclusion& exclusion) {
      return absl::c_all_of(exclusion, [&](const auto& term) { return term.second.contains(indexes[term.first]); });
    };
    if (absl::c_any_of(exclusions, excludes)) continue;
    DropGpuFlags(catalog, args);
    if (seen.insert(args).second) cells.push_back({CellTitle(args, axes), args});
  }
  return cells;
}

}  // namespace

absl::StatusOr<std::vector<MatrixCell>> ReadMatrix(const fs::path& path) {
  ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Load(path));
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  return ParseMatrix(file, path.string(), catalog);
}

absl::StatusOr<std::vector<MatrixCell>> ParseMatrix(const ConfigFile& file, const std::string& name,
                                                    const Catalog& catalog) {
  const bool sample = file.Boolean("sample", false);
  std::vector<Axis> axes;
  double count = 1;
  for (const RequestFlag& flag : kRequestFlags) {
    if (std::vector<AxisValue> values = ReadAxisValues(file, flag); !values.empty()) {
      count *= static_cast<double>(values.size());
      axes.push_back({flag.name, std::move(values)});
    }
  }
  const std::vector<ConfigFile> tables = file.Tables("exclude");
  if (count > kMaxCells || std::ssize(tables) > kMaxCells) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s has %.0f cells and %d exclusions, over the limit of 1,000 each; split it", name, count, tables.size()));
  }
  std::vector<Exclusion> exclusions;
  exclusions.reserve(tables.size());
  for (const ConfigFile& table : tables) exclusions.push_back(ReadExclusion(table, axes, catalog));
  RETURN_IF_ERROR(file.Finish());
  std::vector<MatrixCell> cells = ExpandMatrix(axes, exclusions, static_cast<std::size_t>(count), catalog);
  if (cells.empty())
    return absl::InvalidArgumentError(name +
                                      " excludes every cell; give each [[exclude]] the keys of those to leave out");
  for (MatrixCell& cell : cells) {
    if (sample) cell.args["sample"] = {"true"};
  }
  return cells;
}

}  // namespace wheelfarm
