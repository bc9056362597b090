#include "coordinator/scheduler/quarantine.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kFailuresToSetAside = 3;

}  // namespace

bool Quarantine::IsSetAside(const std::string& worker_name, const Holds& holds) {
  return holds.contains(worker_name) && holds.at(worker_name).kind() == v1::Hold::SET_ASIDE;
}

absl::StatusOr<Holds> Quarantine::Review(const v1::Job& succeeded, const Holds& current) const {
  Holds changes;
  const std::string& builder = succeeded.attempts().rbegin()->worker_name();

  ASSIGN_OR_RETURN(const std::vector<std::string> names, WorkersThatFailed(database_, succeeded));
  for (const std::string& name : names) {
    if (name == builder || current.contains(name)) continue;
    ASSIGN_OR_RETURN(const std::vector<AttributedFailure> failures, FailuresAttributedTo(database_, name));
    if (failures.size() < kFailuresToSetAside) continue;
    changes[name] =
        MakeHold(v1::Hold::SET_ASIDE,
                 absl::StrCat("it failed jobs ", failures[2].job_id, ", ", failures[1].job_id, " and ",
                              failures[0].job_id, ", which others then built; the last: ", failures[0].failure));
  }
  return changes;
}

v1::Hold MakeHold(v1::Hold::Kind kind, absl::string_view reason) {
  v1::Hold hold;
  hold.set_kind(kind);
  hold.set_reason(PrintableLine(reason, 500));
  return hold;
}

}  // namespace wheelfarm
