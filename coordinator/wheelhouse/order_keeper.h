#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <memory>
#include <set>
#include <string>

#include "coordinator/submit/submitter.h"
#include "coordinator/wheelhouse/coverage.h"
#include "coordinator/wheelhouse/machine_index.h"

namespace wheelfarm {

// Fulfils the standing orders: it submits a job of low priority for each wheel that is lacking, and withdraws from the
// jobs that no order needs any more. It stores nothing, and works it all out again after a restart. It is not
// thread-safe.
class OrderKeeper {
 public:
  // What the keeper refers to must outlive it.
  struct Parts {
    const Catalog& catalog;
    Database& database;
    const LabRegistry& lab;
    Scheduler& scheduler;
    const Submitter& submitter;
    WheelMatcher& matcher;
    MachineIndex& index;
    PlanCache& plans;
    CoverageTable& table;
  };

  OrderKeeper(Parts parts, const CancellationToken& stop) : parts_(parts), stop_(stop), last_lab_(parts.lab.Get()) {}

  // Call it about once a second. It does little unless the machines, the orders, the wheels or the workers have
  // changed.
  absl::Status Tick();

 private:
  // Adds the jobs that the machine's orders need to `wanted`.
  absl::Status Fulfil(const LabMachine& machine, const std::vector<Column>& columns, const Candidates& candidates,
                      const std::string& conditions, std::set<int64_t>& wanted);
  absl::Status WithdrawUnwanted(v1::Job::State state, absl::FunctionRef<bool(int64_t)> is_unwanted);

  const Parts parts_;
  const CancellationToken& stop_;
  const Caller caller_{kOrdersUser, v1::Token::SUBMITTER};
  // What the last whole pass saw.
  std::shared_ptr<const Lab> last_lab_;
  std::string last_summary_;
  std::set<int64_t> last_wanted_;
};

}  // namespace wheelfarm
