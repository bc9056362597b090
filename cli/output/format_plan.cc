#include "cli/output/format_plan.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/text.h"
#include "common/format/format.h"
#include "common/format/format_wheelhouse.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {
namespace {

void AddRefusalRows(const v1::PlanResponse& plan, std::vector<TableRow>& rows) {
  for (const v1::Finding& conflict : plan.conflicts()) {
    rows.push_back({"conflict", conflict.message()});
    if (!conflict.valid().empty())
      rows.push_back({"", absl::StrCat("  --", conflict.flag(), " can be ", conflict.valid())});
    if (conflict.patchable()) rows.push_back({"", "  a --patch to the source can lift this"});
  }
  if (plan.has_nearest()) rows.push_back({"nearest", "wheelfarm build " + plan.nearest_flags()});
}

std::string FormatPlannedSource(const v1::Spec& spec) {
  const v1::Source::Git& git = spec.source().git();
  const std::string patches =
      spec.patches().empty() ? "" : absl::StrCat(", patched ", FormatCount(spec.patches_size(), "time"));
  if (!spec.source().has_git()) return absl::StrCat("the tree ", spec.source().tree_sha256().substr(0, 12), patches);
  return absl::StrCat(git.url(), " at ", git.tag(), git.commit(), git.ref(), patches);
}

std::string FormatPlannedGpu(const v1::Spec& spec) {
  if (spec.cuda().empty()) return "none";
  return absl::StrCat("CUDA ", spec.cuda(), spec.cudnn().empty() ? "" : ", cuDNN ", spec.cudnn(),
                      spec.nccl().empty() ? "" : ", NCCL ", spec.nccl(), ", for ", FormatCapabilities(spec));
}

std::string FormatPlannedTools(const v1::Spec& spec, const v1::Needs& needs) {
  TableRow parts = {"Python " + spec.python(), "Bazel " + spec.bazel(),
                    absl::StrCat(spec.compiler(), " ", spec.compiler_version(), needs.compiler_versions())};
  if (!spec.glibc().empty()) parts.push_back("glibc <=" + spec.glibc());
  if (!needs.glibc_versions().empty()) parts.push_back("glibc " + needs.glibc_versions());
  absl::c_copy(spec.recipe().toolchain_parts(), std::back_inserter(parts));
  return absl::StrJoin(parts, "; ");
}

void AddSpecRows(const v1::PlanResponse& plan, std::vector<TableRow>& rows) {
  const v1::Spec& spec = plan.spec();
  rows.push_back({"wheel", absl::StrCat(spec.package(), " ", spec.version(), plan.variant().empty() ? "" : "+",
                                        plan.variant(), ", for Linux x86-64")});
  rows.push_back({"source", FormatPlannedSource(spec)});
  rows.push_back({"GPU", FormatPlannedGpu(spec)});
  rows.push_back({"CPU", spec.isa().empty() ? "plain x86-64" : absl::StrJoin(spec.isa(), " ")});
  rows.push_back({"toolchain", FormatPlannedTools(spec, plan.needs())});
  rows.push_back({"features", spec.features().empty() ? "none" : absl::StrJoin(spec.features(), " ")});
  if (!spec.pip_constraints().empty()) rows.push_back({"pip limits", absl::StrJoin(spec.pip_constraints(), " ")});
  if (!plan.spec_id().empty()) rows.push_back({"spec id", plan.spec_id()});
  rows.push_back({"in full", "wheelfarm build " + plan.flags()});
}

std::string FormatPlannedParts(const v1::PlanResponse& plan) {
  std::vector<TableRow> rows;
  for (const v1::PlannedPart& part : plan.parts()) {
    rows.push_back(
        {"", part.part(), part.version(), (part.must_be_supplied() ? "to be supplied: " : "") + part.origin()});
  }
  return "\ntoolchain, unless a worker has one installed that fits\n" + FormatTable(rows);
}

std::string FormatPlannedCommands(const v1::PlanResponse& plan) {
  std::vector<TableRow> variables;
  for (const auto& [name, value] : plan.environment()) variables.push_back({"", absl::StrCat(name, "=", value)});
  absl::c_sort(variables);
  std::vector<TableRow> steps;
  for (const v1::PlannedStep& step : plan.steps())
    steps.push_back({"", step.name(), ShellCommand({step.argv().begin(), step.argv().end()})});
  return absl::StrCat("\nvariables\n", FormatTable(variables), "\ncommands\n", FormatTable(steps));
}

}  // namespace

std::string FormatPlan(const v1::PlanResponse& plan) {
  std::vector<TableRow> rows = {{"verdict", plan.verdict()}};
  if (plan.verdict() == kRefuse) AddRefusalRows(plan, rows);
  absl::c_move(OfficialWheelRows(plan.official()), std::back_inserter(rows));
  if (plan.verdict() == kRefuse) {
    for (const std::string& note : plan.notes()) rows.push_back({"note", note});
    return FormatTable(rows);
  }
  for (const v1::Finding& warning : plan.warnings()) rows.push_back({"warning", warning.message()});
  for (const std::string& note : plan.notes()) rows.push_back({"note", note});
  for (const v1::PlannedFix& fix : plan.fixes()) rows.push_back({"fix", absl::StrCat(fix.name(), ": ", fix.why())});
  AddSpecRows(plan, rows);
  return FormatTable(rows) + FormatPlannedParts(plan) + FormatPlannedCommands(plan);
}

std::string FormatBatch(const v1::Batch& batch) {
  const bool submitted = batch.id() != 0;
  std::vector<TableRow> rows = {submitted ? TableRow{"JOB", "STATE", "CELL", "NOTE"}
                                          : TableRow{"VERDICT", "CELL", "NOTE"}};
  for (const v1::Batch::Cell& cell : batch.cells()) {
    rows.push_back(submitted ? TableRow{cell.job_id() == 0 ? "-" : std::to_string(cell.job_id()), FormatCellState(cell),
                                        cell.title(), cell.reasons()}
                             : TableRow{cell.verdict(), cell.title(), cell.reasons()});
  }
  return absl::StrCat(FormatTable(rows), FormatBatchSummary(batch), "\n");
}

std::vector<TableRow> OfficialWheelRows(const v1::OfficialWheel& official) {
  std::vector<TableRow> rows;
  if (official.package().empty()) return rows;
  for (const std::string& line : FormatOfficialWheel(official)) rows.push_back({rows.empty() ? "official" : "", line});
  if (official.fitness().runs()) rows.insert(rows.begin() + 1, {"", official.pip_command()});
  return rows;
}

}  // namespace wheelfarm
