// Looking into a wheel or a library, and judging it for machines.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/render.h"
#include "cli/request_reader.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/table.h"
#include "common/inspect/compatibility.h"
#include "common/inspect/inspect.h"
#include "common/inspect/instructions.h"
#include "common/inspect/requirements.h"
#include "common/spec/identity.h"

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

void AddRequirements(const v1::Inspection& inspection, const Catalog& catalog, std::vector<Row>& rows) {
  const v1::Requirements& needs = inspection.requirements();
  v1::Spec spec;
  *spec.mutable_isa() = needs.isa();
  const bool is_ours = needs.platform() == "linux-x86_64";
  if (!is_ours && !needs.platform().empty()) rows.push_back({"platform", needs.platform()});
  if (is_ours) {
    const double share = AvxShare(MainBinary(inspection)->instructions());
    rows.push_back({"CPU", !needs.isa().empty() ? "needs " + JoinWithAnd(LeadingFeatures(spec, catalog))
                           : share == 0         ? "generic: no AVX"
                                                : absl::StrFormat(
                                                      "generic: AVX and later are %.2f%%, like code that is chosen at run time",
                                                      100 * share)});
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
  Row nvidias(needs.cuda_libraries().begin(), needs.cuda_libraries().end());
  if (needs.links_driver()) nvidias.emplace_back("the driver");
  if (!nvidias.empty()) rows.push_back({"from NVIDIA", absl::StrJoin(nvidias, ", ")});
  rows.push_back(
      {"lacks", needs.lacking_libraries().empty() ? "no library" : absl::StrJoin(needs.lacking_libraries(), ", ")});
}

std::string BinariesText(const v1::Inspection& inspection) {
  std::string text;
  int shown = 0;
  for (const v1::Binary& binary : inspection.binaries()) {
    if (shown >= kMaxBinariesShown && binary.gpu_code().empty()) continue;
    ++shown;
    std::vector<Row> rows = {{"  CPU", binary.architecture() == "x86-64" ? FormatInstructions(binary.instructions())
                                                                         : binary.architecture()}};
    for (const v1::GpuCode& group : binary.gpu_code()) rows.push_back({"  GPU", FormatGpuCode(group)});
    absl::StrAppend(&text, "\n", binary.path(), ", ", FormatMegabytes(binary.size_bytes()), "\n", Table(rows));
  }
  const int others = inspection.binaries_size() - shown;
  return others == 0 ? text : absl::StrCat(text, "\nand ", others, " smaller, which --json lists\n");
}

std::string InspectionText(const v1::Inspection& inspection, const Catalog& catalog) {
  std::vector<Row> rows;
  if (!inspection.package().empty()) {
    rows = {{"wheel", inspection.package() + " " + inspection.version()},
            {"tag", inspection.tag()},
            {"RECORD", absl::StrCat("all ", inspection.files(), " files match, ",
                                    FormatMegabytes(inspection.unpacked_bytes()), " unpacked")}};
  }
  AddRequirements(inspection, catalog, rows);
  std::string text = Table(rows) + BinariesText(inspection);
  for (const v1::Fitness& fitness : inspection.fitness()) {
    absl::StrAppend(&text, "\n", fitness.runs() ? "it will run on " : "it will not run on ",
                    PrintableLine(fitness.machine()), "\n");
    for (const std::string& reason : fitness.reasons()) absl::StrAppend(&text, "  ", PrintableLine(reason), "\n");
    for (const std::string& note : fitness.notes()) absl::StrAppend(&text, "  note: ", PrintableLine(note), "\n");
  }
  return text;
}

// A profile does not list libraries, but here they can be looked for.
v1::Requirements LessWhatIsInstalled(v1::Requirements needs) {
  if (needs.lacking_libraries().empty() && needs.cuda_libraries().empty()) return needs;
  const std::string cache = RunAndCapture({"/sbin/ldconfig", "-p"}, absl::Seconds(10)).value_or(Output()).text;
  std::vector<std::string> directories = absl::StrSplit(GetEnv("LD_LIBRARY_PATH"), ':', absl::SkipEmpty());
  if (const std::string conda = GetEnv("CONDA_PREFIX"); !conda.empty()) directories.push_back(conda + "/lib");
  const auto is_installed = [&](const std::string& name) {
    return absl::StrContains(cache, "\t" + name + " (") ||
           absl::c_any_of(directories,
                          [&](const std::string& directory) { return PathExists(fs::path(directory) / name); });
  };
  for (auto* names : {needs.mutable_lacking_libraries(), needs.mutable_cuda_libraries()})
    names->erase(std::remove_if(names->begin(), names->end(), is_installed), names->end());
  return needs;
}

}  // namespace

absl::Status RunInspect(const Options& options, const UserSettings& settings, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  ASSIGN_OR_RETURN(const v1::Request request, RequestReader().Read(options.spec));
  std::vector<CompatibilityChecker> judges;
  for (const v1::Machine& machine : request.machines()) {
    ASSIGN_OR_RETURN(CompatibilityChecker judge, CompatibilityChecker::For(machine, catalog));
    judges.push_back(std::move(judge));
  }
  ASSIGN_OR_RETURN(const ScratchDirectory scratch, ScratchDirectory::Create(SystemTempDirectory()));
  ASSIGN_OR_RETURN(const fs::path file, FileOrFarmsWheel(options.subject, scratch.path(), settings, stop));
  absl::StatusOr<v1::Inspection> inspection = InspectFile(file, catalog, SystemTempDirectory(), stop);
  if (absl::IsResourceExhausted(inspection.status()))
    return absl::InternalError(
        absl::StrCat(inspection.status().message(), "; set TMPDIR to a directory with more room"));
  if (!inspection.ok() && !stop.cancelled()) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.subject, " is ", inspection.status().message(), "; name a whole .whl or .so file"));
  }
  RETURN_IF_ERROR(inspection.status());
  absl::Status verdict;
  for (std::size_t i = 0; i < judges.size(); ++i) {
    const bool is_here = LowerAndTrim(request.machines(static_cast<int>(i)).name()) == "this-machine";
    const v1::Fitness& fitness = *inspection->add_fitness() =
        judges[i].Check(is_here ? LessWhatIsInstalled(inspection->requirements()) : inspection->requirements());
    if (!fitness.runs())
      verdict.Update(absl::AbortedError(
          absl::StrCat("it will not run on ", fitness.machine(), ": ", absl::StrJoin(fitness.reasons(), "; "))));
  }
  std::cout << (options.json ? Json(*inspection) : InspectionText(*inspection, catalog));
  return verdict;
}

}  // namespace wheelfarm
