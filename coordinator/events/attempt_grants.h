#pragma once

#include "common/spec/cache_keys.h"
#include "common/spec/identity.h"
#include "coordinator/cache/grants.h"
#include "coordinator/scheduler/listener.h"

namespace wheelfarm {

// Lets each running attempt's token use its own namespaces of the cache, for as long as the attempt has its lease.
class AttemptGrants : public SchedulerListener {
 public:
  explicit AttemptGrants(CacheGrants& grants) : grants_(grants) {}

  void OnCacheOpened(const v1::Job& job, const Lease& lease) override {
    const v1::Attempt& attempt = *job.attempts().rbegin();
    const std::vector<std::string> names = CacheNamespaces(job, attempt.toolchain_fingerprint());
    grants_.Add(lease.cache_token_sha256,
                {names.front(), names.size() > 1 ? names.back() : "", job.id(), attempt.id()});
  }

  void OnLeaseEnded(const Lease& lease) override { grants_.Remove(lease.cache_token_sha256); }

 private:
  CacheGrants& grants_;
};

}  // namespace wheelfarm
