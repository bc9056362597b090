#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "common/base/mutex.h"
#include "common/catalog/catalog.h"
#include "coordinator/db/audit_records.h"
#include "coordinator/lab/lab.h"

namespace wheelfarm {

// Stores the lab's machines and orders, and keeps a copy in memory. Each change is committed, with its entry in the
// audit log, before anyone can see it. The methods implement those of farm.proto. It is thread-safe.
class LabRegistry {
 public:
  // Where the machines' indexes are served.
  struct Address {
    std::string public_url;
    // What pip needs besides the URL.
    std::vector<std::string> pip_arguments;
  };

  static absl::StatusOr<std::unique_ptr<LabRegistry>> Open(Database& database, const Catalog& catalog, Address address);

  // The result never changes. After any change, this returns another pointer.
  std::shared_ptr<const Lab> Get() const;

  absl::StatusOr<v1::NamedMachine> AddMachine(const Caller& caller, const v1::NamedMachine& machine);
  absl::StatusOr<v1::NamedMachine> RemoveMachine(const Caller& caller, const v1::RemoveRequest& request);
  absl::StatusOr<v1::ListMachinesResponse> ListMachines(const v1::ListMachinesRequest& request) const;

  absl::StatusOr<v1::Order> AddOrder(const Caller& caller, v1::Order order);
  absl::StatusOr<v1::Order> RemoveOrder(const Caller& caller, const v1::RemoveRequest& request);
  v1::ListOrdersResponse ListOrders() const;

  // Returns the address of the index of a machine or a group, and a pip line that uses it.
  std::string IndexUrl(const std::string& name) const;
  std::string PipCommand(const std::string& name) const;

 private:
  LabRegistry(Database& database, const Catalog& catalog, Address address, Lab lab)
      : database_(database),
        catalog_(catalog),
        address_(std::move(address)),
        lab_(std::make_shared<const Lab>(std::move(lab))) {}

  v1::NamedMachine WithLinks(v1::NamedMachine machine) const;
  absl::Status Commit(Lab changed, const AuditEvent& event, absl::FunctionRef<absl::Status(Sqlite&)> write)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(change_mutex_);

  Database& database_;
  const Catalog& catalog_;
  const Address address_;
  // This is held through a whole change, so that `mutex_` never waits for the disk.
  Mutex change_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  mutable Mutex mutex_;
  std::shared_ptr<const Lab> lab_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
