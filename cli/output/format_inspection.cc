#include "cli/output/format_inspection.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "common/base/text.h"
#include "common/checks/speedup.h"
#include "common/format/format.h"
#include "common/inspect/inspect.h"
#include "common/inspect/instructions.h"
#include "common/inspect/requirements.h"
#include "common/spec/identity.h"
#include "common/spec/label.h"

namespace wheelfarm {
namespace {

constexpr int kMaxBinariesShown = 5;

std::string FormatInstructions(const v1::Instructions& counts) {
  if (VectorInstructions(counts) == 0) return "no vector instructions";
  const auto percent = [&](int64_t count) { return 100 * ShareOf(count, counts); };
  return absl::StrFormat("%d vector instructions: SSE %.2f%%, AVX %.2f%%, AVX2 %.2f%%, FMA %.2f%%, AVX-512 %.2f%%",
                         VectorInstructions(counts), percent(counts.sse()), percent(counts.avx()),
                         percent(counts.avx2()), percent(counts.fma()), percent(counts.avx512()));
}

std::string FormatGpuCode(const v1::GpuCode& group) {
  return absl::StrCat(absl::StrJoin(group.targets(), " "), " (", group.containers(), group.empty() ? " empty" : "",
                      group.containers() == 1 ? " container" : " containers", group.section().empty() ? "" : " in ",
                      group.section(), ")");
}

std::string FormatCpuRequirement(const v1::Inspection& inspection, const Catalog& catalog) {
  v1::Spec spec;
  *spec.mutable_isa() = inspection.requirements().isa();
  if (!spec.isa().empty()) return "needs " + JoinWithAnd(LeadingFeatures(spec, catalog));
  const double share = AvxShare(MainBinary(inspection)->instructions());
  if (share == 0) return "generic: no AVX";
  return absl::StrFormat("generic: AVX and later are %.2f%%, like code that is chosen at run time", 100 * share);
}

void AddRequirementRows(const v1::Inspection& inspection, const Catalog& catalog, std::vector<TableRow>& rows) {
  const v1::Requirements& needs = inspection.requirements();
  if (needs.platform() == "linux-x86_64") {
    rows.push_back({"CPU", FormatCpuRequirement(inspection, catalog)});
  } else if (!needs.platform().empty()) {
    rows.push_back({"platform", needs.platform()});
  }
  if (needs.gpu_code().empty()) rows.push_back({"GPU", "no code"});
  for (const v1::GpuCode& group : needs.gpu_code()) {
    if (!group.empty() || needs.gpu_code_size() == 1) rows.push_back({"GPU", FormatGpuCode(group)});
  }
  if (!needs.cuda().empty()) rows.push_back({"CUDA", needs.cuda()});
  if (!needs.cudnn().empty()) rows.push_back({"cuDNN", needs.cudnn()});
  if (!needs.opened_libraries().empty())
    rows.push_back({"opens for a GPU", absl::StrJoin(needs.opened_libraries(), ", ")});
  if (!needs.glibc().empty()) rows.push_back({"glibc", needs.glibc() + " or newer"});
  if (!needs.glibcxx().empty()) rows.push_back({"libstdc++", "GLIBCXX_" + needs.glibcxx() + " or newer"});
  TableRow from_nvidia(needs.cuda_libraries().begin(), needs.cuda_libraries().end());
  if (needs.links_driver()) from_nvidia.emplace_back("the driver");
  if (!from_nvidia.empty()) rows.push_back({"from NVIDIA", absl::StrJoin(from_nvidia, ", ")});
  rows.push_back(
      {"lacks", needs.lacking_libraries().empty() ? "no library" : absl::StrJoin(needs.lacking_libraries(), ", ")});
}

std::string FormatBinaries(const v1::Inspection& inspection) {
  std::string text;
  int shown = 0;
  for (const v1::Binary& binary : inspection.binaries()) {
    if (shown >= kMaxBinariesShown && binary.gpu_code().empty()) continue;
    ++shown;
    std::vector<TableRow> rows = {{"  CPU", binary.architecture() == "x86-64"
                                                ? FormatInstructions(binary.instructions())
                                                : binary.architecture()}};
    for (const v1::GpuCode& group : binary.gpu_code()) rows.push_back({"  GPU", FormatGpuCode(group)});
    absl::StrAppend(&text, "\n", binary.path(), ", ", FormatMegabytes(binary.size_bytes()), "\n", FormatTable(rows));
  }
  const int others = inspection.binaries_size() - shown;
  return others == 0 ? text : absl::StrCat(text, "\nand ", others, " smaller, which --json lists\n");
}

}  // namespace

std::string FormatInspection(const v1::Inspection& inspection, const Catalog& catalog) {
  std::vector<TableRow> rows;
  if (!inspection.package().empty()) {
    rows = {{"wheel", inspection.package() + " " + inspection.version()},
            {"tag", inspection.tag()},
            {"RECORD", absl::StrCat("all ", inspection.files(), " files match, ",
                                    FormatMegabytes(inspection.unpacked_bytes()), " unpacked")}};
  }
  AddRequirementRows(inspection, catalog, rows);
  std::string text = FormatTable(rows) + FormatBinaries(inspection);
  for (const v1::Fitness& fitness : inspection.fitness()) {
    absl::StrAppend(&text, "\n", fitness.runs() ? "it will run on " : "it will not run on ",
                    PrintableLine(fitness.machine()), "\n");
    for (const std::string& reason : fitness.reasons()) absl::StrAppend(&text, "  ", PrintableLine(reason), "\n");
    for (const std::string& note : fitness.notes()) absl::StrAppend(&text, "  note: ", PrintableLine(note), "\n");
  }
  return text;
}

std::string FormatComparison(const v1::Comparison& comparison) {
  std::vector<TableRow> rows = {{"WORK", "A", "B", "B'S SPEED", "QUARTILES", "VERDICT"}};
  const auto time = [](double seconds) { return absl::StrFormat("%.3f ms", 1000 * seconds); };
  for (const v1::Comparison::Work& work : comparison.works()) {
    rows.push_back({work.name(), time(work.first_seconds()), time(work.second_seconds()),
                    absl::StrFormat("%.2fx", work.speedup()),
                    absl::StrFormat("%.2f to %.2f", work.speedup_low(), work.speedup_high()), work.verdict()});
  }
  const std::string& verdict = comparison.verdict();
  return absl::StrCat(FormatTable({{"A", comparison.first()}, {"B", comparison.second()}}), "\n", FormatTable(rows),
                      "\n",
                      verdict == kNoGain                         ? verdict
                      : verdict == kFaster || verdict == kSlower ? "B is " + verdict
                                                                 : "B is faster at some work and slower at other",
                      ", in ", comparison.rounds(), " interleaved rounds on this machine's CPU\n");
}

std::string FormatDoctorReport(const v1::DoctorReport& report) {
  std::vector<TableRow> rows = {
      {"installed", absl::StrCat(report.package(), " ", report.version(), ", in Python ", report.python())}};
  if (report.works()) rows.push_back({"works", "it was imported, and it computed"});
  for (const v1::DoctorReport::Item& item : report.items()) {
    rows.push_back({item.symptom(), item.cause()});
    if (!item.fix().empty()) rows.push_back({"", "  fix: " + item.fix()});
  }
  if (!report.why_no_wheel().empty())
    rows.push_back({"no wheel", "this release cannot work here: " + report.why_no_wheel()});
  if (report.command().empty()) return FormatTable(rows);
  return absl::StrCat(FormatTable(rows), "\nthis gives a wheel that suits this machine:\n",
                      PrintableLine(report.command()), "\n");
}

}  // namespace wheelfarm
