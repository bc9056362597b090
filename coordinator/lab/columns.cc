#include "coordinator/lab/columns.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/request/request.h"
#include "common/request/request_flags.h"
#include "common/resolver/choices.h"

namespace wheelfarm {
namespace {

Column ColumnFor(const v1::Request& settings, const Project& project, const std::string& release) {
  Column column{.request = settings, .project = &project};
  column.request.set_tf(release);
  v1::Request shown = settings;
  shown.clear_sample();
  shown.clear_source();
  const std::string flags = RequestFlags(shown);
  column.title = absl::StrCat(project.package, " ", release, flags.empty() ? "" : " ", flags);
  shown.clear_python();
  column.has_settings = shown.ByteSizeLong() > 0;
  return column;
}

std::vector<std::string> ReleasesOf(const ParsedRequest& parsed, const Catalog& catalog) {
  if (parsed.tf_range && !parsed.tf_range->has_bounds()) return {"latest"};

  if (!parsed.tf_range) return {parsed.tf};
  // A range may be empty until the catalog grows.
  std::vector<std::string> series = parsed.ReleasesInRange(catalog);
  for (std::string& release : series) release = VersionPrefix(release, 2);
  return series;
}

// People list several releases in one value, as in "2.15, 2.16 latest". A range may have commas and spaces of its own.
std::vector<std::string> SplitReleases(const v1::Order& order) {
  static const RE2 kRelease(R"((?i)((?:[<>]=?\s*[\d.]+[\s,]*){1,2}|[\d.]+\s*(?:-|\.\.|to)\s*\d[\d.]*|[^\s,;]+))");
  std::vector<std::string> releases;
  for (const std::string& typed : order.releases()) {
    re2::StringPiece rest(typed);
    for (std::string release; RE2::FindAndConsume(&rest, kRelease, &release);) releases.push_back(release);
  }
  return releases;
}

}  // namespace

absl::StatusOr<std::vector<Column>> ColumnsOfOrder(const v1::Order& order, const Catalog& catalog) {
  const std::vector<std::string> all_typed = SplitReleases(order);
  if (all_typed.empty() || all_typed.size() > kMaxColumns)
    return absl::InvalidArgumentError(
        absl::StrCat("an order needs 1 to ", kMaxColumns, " releases, such as --tf latest"));
  v1::Request settings = order.request();
  if (!settings.tf().empty() || !settings.machines().empty()) {
    return absl::InvalidArgumentError(
        "an order takes its releases in `releases`, and its machines by name; 'wheelfarm machine add' names one");
  }
  settings.clear_machine_names();
  std::vector<Column> columns;
  for (const std::string& typed : all_typed) {
    v1::Request request = settings;
    request.set_tf(typed);
    ASSIGN_OR_RETURN(const ParsedRequest parsed, ParseRequest(request, catalog));
    if (parsed.source.IsCustom() || !parsed.toolchain_patches.empty() || !parsed.pip.empty() ||
        !parsed.bazel_flags.empty()) {
      return absl::InvalidArgumentError(
          "a machine's index offers only release builds, so an order takes no source, ref, patch, Bazel flag or pip "
          "requirement; submit a matrix for those");
    }
    const Project* project = catalog.FindProject(parsed.project);
    if (project == nullptr) return absl::InvalidArgumentError("the catalog has no project " + parsed.project);
    if (!parsed.tf_range && ReleaseFor(*project, parsed, parsed.tf) == nullptr) {
      return absl::InvalidArgumentError(absl::StrCat(project->package, " has no release ", parsed.tf,
                                                     "; a range such as '>=", parsed.tf, "' waits for later ones"));
    }
    settings.set_python(parsed.python);
    for (const std::string& release : ReleasesOf(parsed, catalog))
      columns.push_back(ColumnFor(settings, *project, release));
  }
  return columns;
}

std::vector<Column> OrderedColumns(const Lab& lab, const Catalog& catalog, absl::Status& problems) {
  std::vector<Column> columns;
  for (const auto& [name, order] : lab.orders) {
    const absl::StatusOr<std::vector<Column>> own = ColumnsOfOrder(order, catalog);
    problems.Update(WithContext(own.status(), "the order " + name));
    for (const Column& column : own.value_or(std::vector<Column>())) {
      const auto same = absl::c_find_if(columns, [&](const Column& other) { return other.title == column.title; });
      (same == columns.end() ? columns.emplace_back(column) : *same).orders.push_back(&order);
    }
  }
  return columns;
}

}  // namespace wheelfarm
