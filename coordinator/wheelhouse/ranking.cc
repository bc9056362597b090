#include "coordinator/wheelhouse/ranking.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/inspect/fitness.h"
#include "coordinator/store/listing.h"
#include "coordinator/wheelhouse/wheels.h"

namespace wheelfarm {
namespace {

using Ranked = v1::RankWheelsResponse::Entry;

v1::Fitness JudgeOnAll(const v1::Wheel& wheel, const std::vector<MachineJudge>& judges) {
  v1::Fitness all;
  all.set_gpu_use(v1::Fitness::MACHINE_CODE);
  if (wheel.state() == v1::Wheel::YANKED) all.add_reasons(wheel.caveats(0));
  for (const MachineJudge& judge : judges) {
    const v1::Fitness one = judge.Judge(wheel.requirements());
    const std::string where = judges.size() == 1 ? "" : absl::StrCat("on ", one.machine(), " ");
    for (const std::string& reason : one.reasons()) all.add_reasons(where + reason);
    for (const std::string& note : one.notes()) all.add_notes(where + note);
    absl::StrAppend(all.mutable_machine(), all.machine().empty() ? "" : ", ", one.machine());
    all.set_gpu_use(std::min(all.gpu_use(), one.gpu_use()));
  }
  all.set_runs(all.reasons().empty());
  return all;
}

bool IsBetter(const Ranked& a, const Ranked& b) {
  const auto before_release = [](const Ranked& entry) {
    return std::pair(-entry.fitness().reasons_size(), entry.fitness().gpu_use());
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

}  // namespace

absl::StatusOr<v1::RankWheelsResponse> RankWheels(const Farm& farm, const v1::RankWheelsRequest& request) {
  ASSIGN_OR_RETURN(const Page wanted, Page::FromRequest(request.limit(), ""));
  if (request.filter().machines().empty()) return absl::InvalidArgumentError("give the filter a machine to rank for");
  v1::ListWheelsRequest listing;
  *listing.mutable_filter() = request.filter();
  listing.set_page_size(1000);
  RETURN_IF_ERROR(FilterSpecs(request.filter(), farm.catalog).status());  // It holds the limit on machines.
  std::vector<MachineJudge> judges;
  for (const v1::Machine& machine : request.filter().machines()) {
    ASSIGN_OR_RETURN(MachineJudge judge, MachineJudge::For(machine, farm.catalog));
    judges.push_back(std::move(judge));
  }
  listing.mutable_filter()->clear_machines();

  std::vector<Ranked> best;
  do {
    ASSIGN_OR_RETURN(v1::ListWheelsResponse page, ListWheels(farm, listing));
    for (v1::Wheel& wheel : *page.mutable_wheels()) {
      *best.emplace_back().mutable_fitness() = JudgeOnAll(wheel, judges);
      *best.back().mutable_wheel() = std::move(wheel);
    }
    absl::c_stable_sort(best, IsBetter);
    best.resize(std::min(std::ssize(best), wanted.size));
    listing.set_page_token(page.next_page_token());
  } while (!listing.page_token().empty());
  v1::RankWheelsResponse response;
  response.mutable_entries()->Add(best.begin(), best.end());
  return response;
}

}  // namespace wheelfarm
