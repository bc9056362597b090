#include "coordinator/api/ranking.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/inspect/compatibility.h"
#include "common/spec/identity.h"
#include "common/spec/tree_archive.h"
#include "coordinator/db/listing.h"

namespace wheelfarm {
namespace {

using Ranked = v1::RankWheelsResponse::Entry;

struct MachineCheckers {
  std::vector<CompatibilityChecker> machines;
  // For each GPU that the catalog does not know, why it was left out.
  std::vector<std::string> unknown_gpus;
};

// A Python in the filter replaces the machines' own, as it does for a build.
absl::StatusOr<MachineCheckers> CheckersFor(const v1::Request& filter, const Catalog& catalog) {
  MachineCheckers checkers;
  for (v1::Machine machine : filter.machines()) {
    if (!filter.python().empty()) machine.clear_python();
    const auto gpus = std::move(*machine.mutable_gpus());
    machine.clear_gpus();
    for (const v1::Gpu& gpu : gpus) {
      v1::Machine alone;
      alone.set_name(machine.name());
      *alone.add_gpus() = gpu;
      const absl::Status known = CompatibilityChecker::For(alone, catalog).status();
      known.ok() ? void(*machine.add_gpus() = gpu) : void(checkers.unknown_gpus.emplace_back(known.message()));
    }
    ASSIGN_OR_RETURN(CompatibilityChecker checker, CompatibilityChecker::For(machine, catalog));
    checkers.machines.push_back(std::move(checker));
  }
  return checkers;
}

v1::Fitness CheckOnAll(v1::Wheel wheel, const MachineCheckers& all_checkers, bool python_is_chosen) {
  if (python_is_chosen) wheel.mutable_requirements()->clear_python();
  v1::Fitness all;
  if (wheel.state() == v1::Wheel::YANKED) all.add_reasons(wheel.caveats(0));
  all.MergeFrom(CheckOnEach(all_checkers.machines, wheel.requirements()));
  if (!all_checkers.unknown_gpus.empty()) {
    const bool has_gpu_code = !wheel.requirements().gpu_code().empty();
    *(has_gpu_code ? all.add_reasons() : all.add_notes()) =
        "a GPU was not judged: " + all_checkers.unknown_gpus.front();
  }
  all.set_runs(all.reasons().empty());
  return all;
}

bool IsBetter(const Ranked& a, const Ranked& b, const std::string& sample_package) {
  const auto before_release = [&](const Ranked& entry) {
    const v1::Spec& spec = entry.wheel().spec();
    return std::tuple(-entry.fitness().reasons_size(), spec.package() != sample_package, IsReleaseBuild(spec),
                      entry.fitness().gpu_use());
  };
  // GPU code that cannot be used only makes a wheel large.
  const auto after_release = [](const Ranked& entry) {
    const v1::Requirements& needs = entry.wheel().requirements();
    return std::tuple(needs.isa_size(), entry.fitness().gpu_use() != v1::Fitness::NONE || needs.gpu_code().empty(),
                      -entry.wheel().caveats_size());
  };
  if (before_release(a) != before_release(b)) return before_release(a) > before_release(b);
  const int order = CompareVersions(a.wheel().spec().version(), b.wheel().spec().version());
  return order != 0 ? order > 0 : after_release(a) > after_release(b);
}

void AddPlan(const FarmPlanner& planner, const v1::Request& filter, v1::RankWheelsResponse& response) {
  v1::Request& request = *response.mutable_request() = filter;
  const auto digest_tree = [](const fs::path& tree) { return DigestTree(tree); };
  absl::StatusOr<v1::PlanResponse> plan = planner.PlanAndComplete(request, digest_tree, PlanDetail::kFull);
  if (plan.ok()) {
    *response.mutable_plan() = *std::move(plan);
  } else {
    response.mutable_plan()->set_verdict(kRefuse);
    response.mutable_plan()->add_conflicts()->set_message(std::string(plan.status().message()));
  }
}

}  // namespace

absl::StatusOr<v1::RankWheelsResponse> RankWheels(const WheelRepository& wheels, const FarmPlanner& planner,
                                                  v1::RankWheelsRequest request) {
  RETURN_IF_ERROR(planner.ExpandMachineNames(*request.mutable_filter()));
  ASSIGN_OR_RETURN(const PageRequest wanted, PageRequest::FromRequest(request.limit(), ""));
  if (request.filter().machines().empty()) return absl::InvalidArgumentError("give the filter a machine to rank for");
  v1::ListWheelsRequest listing;
  *listing.mutable_filter() = request.filter();
  listing.set_page_size(1000);
  constexpr int kMaxMachines = 100;
  if (request.filter().machines_size() > kMaxMachines)
    return absl::InvalidArgumentError(absl::StrCat("there are over ", kMaxMachines, " machines; give fewer"));
  ASSIGN_OR_RETURN(const MachineCheckers checkers, CheckersFor(request.filter(), planner.catalog()));
  listing.mutable_filter()->clear_machines();
  const Project* sample = planner.catalog().FindProject(kSampleProject);
  const std::string sample_package = sample == nullptr ? "" : sample->package;
  // The sample imitates releases, and is no answer to a question about one.
  const bool hides_sample = !request.filter().tf().empty() && !request.filter().sample();
  std::vector<Ranked> best;
  do {
    ASSIGN_OR_RETURN(v1::ListWheelsResponse page, wheels.List(listing));
    for (v1::Wheel& wheel : *page.mutable_wheels()) {
      if (hides_sample && wheel.spec().package() == sample_package) continue;
      *best.emplace_back().mutable_fitness() = CheckOnAll(wheel, checkers, !request.filter().python().empty());
      *best.back().mutable_wheel() = std::move(wheel);
    }
    absl::c_stable_sort(best, [&](const Ranked& a, const Ranked& b) { return IsBetter(a, b, sample_package); });
    best.resize(std::min(std::ssize(best), wanted.size));
    listing.set_page_token(page.next_page_token());
  } while (!listing.page_token().empty());
  v1::RankWheelsResponse response;
  response.mutable_entries()->Add(best.begin(), best.end());
  AddPlan(planner, request.filter(), response);
  return response;
}

}  // namespace wheelfarm
