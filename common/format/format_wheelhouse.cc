#include "common/format/format_wheelhouse.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <map>
#include <set>

#include "common/base/text.h"
#include "common/format/format.h"
#include "common/request/request_flags.h"
#include "common/resolver/resolve.h"

namespace wheelfarm {

std::vector<std::string> FormatOfficialWheel(const v1::OfficialWheel& official) {
  const v1::Fitness& fitness = official.fitness();
  const std::string name = absl::StrCat("the official wheel of ", official.package(), " ", official.version());
  if (!fitness.runs()) return {absl::StrCat(name, " will not do: ", absl::StrJoin(fitness.reasons(), "; "))};
  std::vector<std::string> lines = {name + " runs there"};
  absl::c_copy(fitness.notes(), std::back_inserter(lines));
  lines.push_back(official.build_adds().empty() ? "a build would add only the farm's checks"
                                                : "a build would add " + JoinWithAnd({official.build_adds().begin(),
                                                                                      official.build_adds().end()}));
  return lines;
}

std::string FormatCoverageState(v1::Coverage::Cell::State state) {
  return state == v1::Coverage::Cell::OFFICIAL ? "official wheel will do"
                                               : FormatEnumName(v1::Coverage::Cell::State_Name(state));
}

std::string FormatCellState(const v1::Batch::Cell& cell) {
  if (cell.job_id() != 0) return FormatEnumName(v1::Job::State_Name(cell.state()));
  return cell.verdict() == kRefuse ? "refused" : cell.verdict() == kWarn ? "with warnings" : "accepted";
}

std::string FormatBatchSummary(const v1::Batch& batch) {
  std::map<std::string, int> counts;
  for (const v1::Batch::Cell& cell : batch.cells()) ++counts[FormatCellState(cell)];
  const auto count = [](std::string* out, const auto& entry) { absl::StrAppend(out, entry.second, " ", entry.first); };
  return absl::StrCat(batch.id() == 0 ? ""
                                      : absl::StrCat("batch-", batch.id(), " ",
                                                     FormatEnumName(v1::Job::State_Name(batch.state())), ": "),
                      FormatCount(batch.cells_size(), "cell"), ", ", absl::StrJoin(counts, ", ", count));
}

std::string FormatProfileSummary(const v1::Machine& machine) {
  const std::set<std::string> features = absl::StrSplit(absl::StrJoin(machine.cpu_features(), " "), ' ');
  std::vector<std::string> parts = {features.contains("avx512f") ? "AVX-512"
                                    : features.contains("avx2")  ? "AVX2"
                                    : features.contains("avx")   ? "AVX"
                                                                 : "no AVX",
                                    machine.gpus().empty() ? "no GPU" : FormatGpus(machine)};
  if (!machine.python().empty()) parts.push_back("Python " + machine.python());
  if (!machine.glibc().empty()) parts.push_back("glibc " + machine.glibc());
  return absl::StrJoin(parts, "; ");
}

std::string FormatOrder(const v1::Order& order) {
  std::vector<std::string> parts;
  for (const std::string& release : order.releases()) parts.push_back("--tf " + ShellQuote(release));
  parts.push_back(RequestFlags(order.request()));
  if (order.always_build()) parts.emplace_back("--always-build");
  std::erase(parts, "");
  return absl::StrJoin(parts, " ");
}

}  // namespace wheelfarm
