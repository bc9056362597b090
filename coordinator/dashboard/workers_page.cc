#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/text.h"
#include "common/format/format.h"
#include "common/spec/identity.h"
#include "common/spec/toolchain_parts.h"
#include "coordinator/api/queries.h"
#include "coordinator/dashboard/frame.h"
#include "coordinator/dashboard/links.h"
#include "coordinator/dashboard/pages.h"
#include "coordinator/dashboard/views.h"
#include "coordinator/http/fields.h"

namespace wheelfarm {
namespace {

constexpr int kWorkersPerPage = 60;

View WorkerCard(const v1::Worker& worker, const Catalog& catalog) {
  const v1::Machine& machine = worker.machine();
  v1::Spec cpu;
  *cpu.mutable_isa() = machine.cpu_features();
  View card = WorkerRow(worker);
  Views facts;
  AddFact(facts, "Held because", worker.hold().reason());
  AddFact(facts, "CPU", absl::StrJoin(LeadingFeatures(cpu, catalog), ", "));
  AddFact(facts, "GPUs", GpuSummary(machine));
  AddFact(facts, "Memory", FormatGigabytes(machine.memory_mb()));
  AddFact(facts, "Free disk", FormatGigabytes(machine.free_disk_mb()));
  for (const v1::Toolchain& toolchain : worker.toolchains()) AddFact(facts, "Toolchain", FormatToolchain(toolchain));
  AddFact(facts, "Prepares from", absl::StrJoin(worker.origins(), ", "));
  for (const std::string& limit : worker.unenforced()) AddFact(facts, "No limit on", limit);
  AddFact(facts, "Last contact", Ago(worker.last_contact_time()));
  card["facts"] = facts;
  return card;
}

}  // namespace

absl::StatusOr<HttpResponse> WorkersPage(const WebCall& call) {
  ASSIGN_OR_RETURN(const int64_t skipped, NumberIn(call.fields, "page_token", 0));
  const std::string name = LowerAndTrim(FieldValue(call.fields, "name"));
  const v1::ListWorkersResponse all = WorkersNamed(call.farm, "");
  Views cards;
  int64_t seen = 0;
  bool has_more = false;
  for (const v1::Worker& worker : all.workers()) {
    if (!absl::StrContains(LowerAndTrim(worker.name()), name) || ++seen <= skipped) continue;
    has_more = std::ssize(cards) == kWorkersPerPage;
    if (has_more) break;
    cards.push_back(WorkerCard(worker, call.farm.catalog));
  }
  View view = {{"is_live", true}, {"workers", cards}, {"has_slurm", call.farm.config.slurm.has_value()}};
  AddPaging(call.fields, has_more ? absl::StrCat(seen - 1) : "", view);
  AddTyped(call.fields, view);
  return ShowPage(call, "workers", "Workers", std::move(view));
}

}  // namespace wheelfarm
