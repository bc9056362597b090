#include "coordinator/wheelhouse/coverage.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/identity.h"

namespace wheelfarm {
namespace {

using Shown = v1::Coverage::Cell;

// What the orders that cover one cell ask for together.
struct Demand {
  bool is_ordered = false;
  bool always_build = false;
  absl::Time order_time = absl::InfinitePast();
};

Demand DemandOf(const LabMachine& machine, const Column& column) {
  Demand demand;
  for (const v1::Order* order : column.orders) {
    if (!machine.IsCoveredBy(*order)) continue;
    demand.is_ordered = true;
    demand.always_build |= order->always_build();
    demand.order_time = std::max(demand.order_time, FromTimestamp(order->update_time()));
  }
  return demand;
}

// Returns whether the wheel is as good for the machine as the plan's would be.
bool Fulfils(const WheelMatch& match, const Column& column, const CellPlan& plan, bool has_gpu) {
  const v1::Spec& built = match.wheel->spec();
  const bool has_like_settings =
      column.has_settings ? FamilyId(built) == plan.family_id
                          : !match.has_own_settings ||
                                (built.configs().empty() && absl::c_equal(built.features(), plan.spec.features()));
  // Otherwise a Slurm pool would start a node for the better wheel again and again, only to find it too old.
  const bool has_cpu_features = plan.knows_no_worker || absl::c_includes(built.isa(), plan.spec.isa());
  return has_like_settings && has_cpu_features &&
         (plan.spec.cuda().empty() || !has_gpu || match.gpu_use == v1::Fitness::MACHINE_CODE);
}

void SetState(Shown& cell, Shown::State state, const std::string& detail) {
  cell.set_state(state);
  cell.set_detail(detail);
}

// The cell has a wheel's id if the index has a wheel that uses the machine's hardware.
void DescribeWithoutBuild(const CellPlan& plan, Shown& cell) {
  const v1::Fitness& official = plan.official.fitness();
  if (!cell.wheel_id().empty()) {
    cell.set_state(Shown::SERVED);
  } else if (plan.official.will_do()) {
    cell.set_state(Shown::OFFICIAL);
    cell.set_pip_command(plan.official.pip_command());
  } else if (!plan.refusal.empty()) {
    SetState(cell, Shown::IMPOSSIBLE, plan.refusal);
    cell.clear_version();
  } else {
    SetState(
        cell, Shown::NOT_ORDERED,
        official.reasons().empty() ? "" : "the official wheel will not do: " + absl::StrJoin(official.reasons(), "; "));
  }
}

}  // namespace

absl::StatusOr<v1::Coverage> CoverageTable::Get(const Caller& caller, const v1::CoverageRequest& request) const {
  const std::shared_ptr<const Lab> lab = lab_.Get();
  ASSIGN_OR_RETURN(const std::vector<const LabMachine*> machines, lab->Find(request.name()));
  ASSIGN_OR_RETURN(const std::vector<Column> columns, ColumnsFor(request, *lab));
  ASSIGN_OR_RETURN(const std::shared_ptr<const Candidates> candidates, matcher_.Current());
  const std::string conditions = plans_.Conditions(columns);
  v1::Coverage table;
  for (const Column& column : columns) table.add_columns(column.title);
  for (const LabMachine* machine : machines) {
    RETURN_IF_ERROR(caller.check_connected());
    v1::Coverage::Row& row = *table.add_rows();
    row.set_machine(machine->name());
    for (const Column& column : columns) {
      // The keeper of the orders renews or drops outdated plans within seconds.
      const std::shared_ptr<const CellPlan> plan = plans_.Get(*machine, column, conditions, /*accept_outdated=*/true);
      ASSIGN_OR_RETURN(Cell cell, Evaluate(*machine, column, *plan, *candidates));
      *row.add_cells() = std::move(cell.shown);
    }
  }
  return table;
}

absl::StatusOr<std::vector<Column>> CoverageTable::ColumnsFor(const v1::CoverageRequest& request,
                                                              const Lab& lab) const {
  absl::Status problems;  // The keeper of the orders logs them.
  const std::vector<Column> ordered = OrderedColumns(lab, catalog_, problems);
  if (request.releases().empty() && !ordered.empty()) return ordered;
  v1::Order asked;
  *asked.mutable_releases() = request.releases();
  if (asked.releases().empty()) asked.add_releases("latest");
  ASSIGN_OR_RETURN(std::vector<Column> columns, ColumnsOfOrder(asked, catalog_));
  if (columns.size() > kMaxColumns)
    return absl::InvalidArgumentError(absl::StrCat("that is over the limit of ", kMaxColumns, " releases; give fewer"));
  for (Column& column : columns) {
    const auto same = absl::c_find_if(ordered, [&](const Column& other) { return other.title == column.title; });
    if (same != ordered.end()) column = *same;
  }
  return columns;
}

absl::StatusOr<CoverageTable::Cell> CoverageTable::Evaluate(const LabMachine& machine, const Column& column,
                                                            const CellPlan& plan, const Candidates& candidates) const {
  Cell cell;
  cell.shown.set_version(plan.version);
  const v1::Machine& profile = machine.record.profile();
  std::vector<std::string> pythons = {!plan.spec.python().empty()        ? plan.spec.python()
                                      : !column.request.python().empty() ? column.request.python()
                                                                         : profile.python()};
  std::erase(pythons, "");
  std::vector<WheelMatch> matches;
  if (const auto found = candidates.by_release.find({column.project->package, plan.version});
      found != candidates.by_release.end()) {
    // If the catalog no longer understands the profile, the plan is refused and says so.
    matches = matcher_.Match(found->second, {&machine}, pythons).value_or(matches);
  }
  const bool has_gpu = !profile.gpus().empty();
  const auto fulfilling = absl::c_find_if(
      matches, [&](const WheelMatch& match) { return plan.refusal.empty() && Fulfils(match, column, plan, has_gpu); });
  if (fulfilling != matches.end()) {
    cell.shown.set_state(Shown::SERVED);
    cell.shown.set_wheel_id((column.has_settings ? *fulfilling : matches.front()).wheel->id());
    return cell;
  }
  if (!matches.empty() && !column.has_settings && (!has_gpu || matches.front().gpu_use != v1::Fitness::NONE))
    cell.shown.set_wheel_id(matches.front().wheel->id());
  const Demand demand = DemandOf(machine, column);
  if (plan.refusal.empty() && demand.is_ordered && (demand.always_build || !plan.official.will_do())) {
    RETURN_IF_ERROR(DescribeBuild(machine, plan, demand.order_time, cell));
  } else {
    DescribeWithoutBuild(plan, cell.shown);
  }
  return cell;
}

absl::Status CoverageTable::DescribeBuild(const LabMachine& machine, const CellPlan& plan, absl::Time order_time,
                                          Cell& cell) const {
  Submitted submitted;
  {
    const MutexLock lock(mutex_);
    if (const auto found = submitted_.find(plan.spec_id); found != submitted_.end()) submitted = found->second;
  }
  ASSIGN_OR_RETURN(const JobSummary job, LastBuildOfSpec(database_, plan.spec_id, kOrdersUser));
  const std::string name = absl::StrCat("job ", job.id);
  cell.shown.set_job_id(job.id);
  if (job.state == v1::Job::WAITING || job.state == v1::Job::RUNNING) {
    SetState(cell.shown, Shown::BUILDING, absl::StrCat(name, " is ", FormatEnumName(v1::Job::State_Name(job.state))));
  } else if (submitted.covering_job_id != 0 || job.state == v1::Job::SUCCEEDED) {
    if (submitted.covering_job_id != 0) cell.shown.set_job_id(submitted.covering_job_id);
    RETURN_IF_ERROR(DescribeBuiltWheel(machine, /*may_repeat=*/job.id != 0 && job.end_time < order_time, cell));
  } else if ((job.is_wanted || job.state == v1::Job::FAILED) && job.end_time >= order_time) {
    SetState(cell.shown, Shown::FAILED,
             absl::StrCat(name, job.state == v1::Job::FAILED ? " failed: " + job.failure : " was cancelled",
                          "; 'wheelfarm retry ", job.id, "' tries it again"));
  } else {
    cell.needs_submission = true;
  }
  if (cell.needs_submission) {
    cell.shown.clear_job_id();
    SetState(cell.shown, submitted.error.empty() ? Shown::BUILDING : Shown::FAILED,
             submitted.error.empty() ? "its job is about to be submitted" : submitted.error);
  }
  return absl::OkStatus();
}

// The cell's job has made a wheel, and yet the machine's index does not have it.
absl::Status CoverageTable::DescribeBuiltWheel(const LabMachine& machine, bool may_repeat, Cell& cell) const {
  ASSIGN_OR_RETURN(v1::Wheel wheel, WheelOfJob(database_, cell.shown.job_id()));
  wheels_.AddDerivedFields(wheel);
  const std::string name = "wheel " + wheel.id();
  if (wheel.state() == v1::Wheel::WITHHELD) {
    SetState(cell.shown, Shown::BUILDING, name + " waits for its check on a GPU");
  } else if (wheel.state() == v1::Wheel::PUBLISHED) {
    const std::string why = matcher_.WhyNotOffered(wheel, machine);
    // The wheel may have been published while the table was being made.
    why.empty() ? SetState(cell.shown, Shown::BUILDING, name + " has just been published")
                : SetState(cell.shown, Shown::FAILED, absl::StrCat(name, " was built, but ", why));
  } else if (wheel.state() == v1::Wheel::UNPROVEN && !may_repeat) {
    SetState(cell.shown, Shown::FAILED, absl::StrCat(name, " ", absl::StrJoin(wheel.caveats(), "; ")));
  } else {
    cell.needs_submission = true;
  }
  return absl::OkStatus();
}

void CoverageTable::RecordSubmission(const std::string& spec_id, const absl::StatusOr<v1::SubmitResponse>& response) {
  const MutexLock lock(mutex_);
  if (!response.ok()) {
    submitted_[spec_id] = {.error = PrintableLine(response.status().message())};
  } else if (response->job().has_end_time()) {
    submitted_[spec_id] = {.covering_job_id = response->job().id()};
  } else {
    submitted_.erase(spec_id);
  }
}

}  // namespace wheelfarm
