#pragma once

#include <absl/time/time.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/base/cancellation.h"
#include "common/base/mutex.h"
#include "common/net/address.h"
#include "common/net/http_client.h"
#include "worker/cache_relay/cache_health.h"
#include "worker/cache_relay/spooled_body.h"
#include "worker/cache_relay/upload_spool.h"

namespace wheelfarm {

// Where a shared cache is, and how to authenticate with it.
struct CacheEndpoint {
  // The paths /ac/HASH and /cas/HASH are appended to this.
  std::string url;
  // The whole value of the Authorization header, or empty.
  std::string authorization;
  // These replace namespaces on a cache that has none. An action result is written under sha256(salts[0] + "/" + key),
  // and looked up under each salt in order. Without salts, keys are sent unchanged.
  std::vector<std::string> salts;
  // The CA to trust for https. If it is empty, the system's CAs are trusted.
  std::string ca_pem;
  // How many compiles helpers could run at once. If any could, `executor` is the server that passes actions to them.
  int helper_slots = 0;
  Endpoint executor;
};

// A client of the shared cache that does not trust it: every file is checked against its digest. However the cache
// fails, all calls together wait about `max_wait` for it (see CacheHealth), and it is used again once it answers.
// Uploads that the cache missed wait in `spool`, and are delivered in order in the background. It is thread-safe.
class CacheClient {
 public:
  CacheClient(CacheEndpoint endpoint, absl::Duration max_wait, UploadSpool& spool, const CancellationToken& stop);
  ~CacheClient();

  // Returns the whole entry, or nothing on a miss or any failure. A large entry is buffered in `temp_directory`.
  std::optional<SpooledBody> Get(const CacheKey& key, const fs::path& temp_directory);
  // Returns once the body is stored, spooled or refused. A body that does not match its key is dropped. An action
  // result never overtakes a spooled upload, which may be one of its files.
  void Put(SpooledBody body);
  // Waits as long as spooled uploads are getting through, and returns whether none is left. It waits at most a quarter
  // of `max_wait` for a cache that is down, very slow or refusing them.
  bool AwaitDelivery();

  const CacheEndpoint& endpoint() const { return endpoint_; }

  // Returns whether any call got no answer, or an error other than a full cache.
  bool was_ever_down() const { return was_ever_down_; }
  bool was_ever_full() const { return was_ever_full_; }

 private:
  // A call is a PUT if it has an upload, a GET if it has a download, and otherwise a HEAD.
  struct Transfer {
    std::string url;
    const SpooledBody* upload = nullptr;
    SpooledBody* download = nullptr;
  };

  std::string UrlOf(const CacheKey& key, std::size_t salt) const;
  bool IsTooLargeForNow(const SpooledBody& body) ABSL_LOCKS_EXCLUDED(mutex_);
  // Records the status of a PUT, and returns whether the body was stored.
  bool RecordPutStatus(int status, const SpooledBody& body) ABSL_LOCKS_EXCLUDED(mutex_);
  // These three return the HTTP status, or 0 if there was no complete response.
  int CallWithRetry(const Transfer& transfer) ABSL_LOCKS_EXCLUDED(mutex_);
  int CallOnce(const Transfer& transfer, absl::Duration min_timeout = absl::ZeroDuration()) ABSL_LOCKS_EXCLUDED(mutex_);
  static int Perform(HttpClient& connection, const Transfer& transfer, HttpClient::Request request);
  std::unique_ptr<HttpClient> TakeConnection() ABSL_LOCKS_EXCLUDED(mutex_);
  // Each of these three waits for its condition, and returns false if the client was stopped or gave up first.
  bool AwaitCacheUp() ABSL_LOCKS_EXCLUDED(mutex_);
  bool AwaitProbeTime() ABSL_LOCKS_EXCLUDED(mutex_);
  bool AwaitDeliverable() ABSL_LOCKS_EXCLUDED(mutex_);
  void ProbeLoop();
  void DeliveryLoop();
  // Returns false if the upload is to be tried again.
  bool DeliverOldest();
  void Stop() ABSL_LOCKS_EXCLUDED(mutex_);

  const CacheEndpoint endpoint_;
  const absl::Duration max_wait_;
  UploadSpool& spool_;
  std::atomic<int64_t> moved_bytes_ = 0;
  // This counts the spooled uploads that the cache has refused since it last stored one.
  std::atomic<int> refusals_ = 0;
  std::atomic<bool> was_ever_down_ = false;
  std::atomic<bool> was_ever_full_ = false;

  Mutex mutex_;
  CondVar changed_;
  CacheHealth health_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<HttpClient>> idle_connections_ ABSL_GUARDED_BY(mutex_);
  // Until `full_until_`, bodies of at least `refused_bytes_` are not sent.
  int64_t refused_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time full_until_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  bool is_stopped_ ABSL_GUARDED_BY(mutex_) = false;

  CancellationToken::Listener on_stop_;
  std::thread prober_;
  std::thread deliverer_;
};

}  // namespace wheelfarm
