#include "coordinator/scheduler/quarantine.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kFailuresToSetAside = 3;

const std::string& BuilderOf(const v1::Job& succeeded) { return succeeded.attempts().rbegin()->worker_name(); }

}  // namespace

std::optional<std::string> Quarantine::WorkerToResume(const v1::Job& succeeded, const Holds& current) {
  const auto hold = current.find(BuilderOf(succeeded));
  if (hold == current.end() || hold->second.kind() != v1::Hold::SET_ASIDE) return std::nullopt;
  return hold->first;
}

absl::StatusOr<Holds> Quarantine::WorkersToSetAside(const v1::Job& succeeded) const {
  Holds holds;
  ASSIGN_OR_RETURN(const std::vector<std::string> names, WorkersThatFailed(database_, succeeded));
  for (const std::string& name : names) {
    if (name == BuilderOf(succeeded)) continue;
    ASSIGN_OR_RETURN(const std::vector<AttributedFailure> failures, FailuresAttributedTo(database_, name));
    if (failures.size() < kFailuresToSetAside) continue;
    holds[name] =
        MakeHold(v1::Hold::SET_ASIDE,
                 absl::StrCat("it failed jobs ", failures[2].job_id, ", ", failures[1].job_id, " and ",
                              failures[0].job_id, ", which others then built; the last: ", failures[0].failure));
  }
  return holds;
}

v1::Hold MakeHold(v1::Hold::Kind kind, absl::string_view reason) {
  v1::Hold hold;
  hold.set_kind(kind);
  hold.set_reason(PrintableLine(reason, 500));
  return hold;
}

}  // namespace wheelfarm
