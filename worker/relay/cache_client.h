#pragma once

#include <absl/time/time.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/base/cancellation.h"
#include "worker/relay/cache_connection.h"
#include "worker/relay/cache_health.h"
#include "worker/relay/held_uploads.h"
#include "worker/relay/spooled_body.h"

namespace wheelfarm {

struct CacheEndpoint {
  // /ac/HASH and /cas/HASH go after it.
  std::string url;
  // The header's whole value, or empty.
  std::string authorization;
  // For a cache that knows no namespaces. A result is written under sha256(salts[0] + "/" + key), and looked for under
  // each salt in turn. With none, keys go as they are.
  std::vector<std::string> salts;
  // The authority to trust for https, or empty for the system's.
  std::string ca_pem;
};

// Talks to the shared cache, and trusts it with nothing: every file is checked against its digest. However the cache
// fails, the calls together wait about `patience` for it (see CacheHealth), and it is used again once it answers.
// Uploads that it missed wait in `held`, and go to it in the background, in order. Thread-safe.
class CacheClient {
 public:
  CacheClient(CacheEndpoint endpoint, absl::Duration patience, HeldUploads& held, const CancellationToken& stop);
  ~CacheClient();

  // The whole entry, or nothing. A large one is kept in `spool`.
  std::optional<SpooledBody> Get(const CacheKey& key, const fs::path& spool);
  // Drops a body that does not fit its key. Returns once it is stored, held or refused. A result never overtakes
  // a held upload, which may be one of its files.
  void Put(SpooledBody body);
  // Waits for as long as held uploads are getting through, and returns whether none is left. A cache that is away,
  // trickling or refusing them gets a quarter of the patience at most.
  bool AwaitDelivery();

  // Whether a call got no answer, or an error other than a lack of room.
  bool was_ever_away() const { return was_ever_away_; }
  bool was_ever_full() const { return was_ever_full_; }

 private:
  std::string UrlOf(const CacheKey& key, std::size_t salt) const;
  bool IsTooLargeForNow(const SpooledBody& body);
  // Notes the answer to a PUT, and returns whether the body was stored.
  bool NoteAnswer(int status, const SpooledBody& body);
  // These give the HTTP status, or 0 if there was no answer.
  int Call(const CacheConnection::Call& call);
  int TryOnce(const CacheConnection::Call& call, absl::Duration min_timeout = absl::ZeroDuration());
  bool AwaitCache();
  void ProbeWhileAway();
  void DeliverHeld();
  // False if it is to be tried again.
  bool OfferOldest();
  void Stop();

  const CacheEndpoint endpoint_;
  const absl::Duration patience_;
  HeldUploads& held_;
  std::atomic<int64_t> moved_bytes_ = 0;
  // Held uploads that the cache did not take, since the last that it did.
  std::atomic<int> refusals_ = 0;
  std::atomic<bool> was_ever_away_ = false;
  std::atomic<bool> was_ever_full_ = false;

  std::mutex mutex_;  // Guards the next six.
  CacheHealth health_;
  std::vector<std::unique_ptr<CacheConnection>> idle_connections_;
  // Large bodies of this size and more are not offered to a full cache until then.
  int64_t refused_bytes_ = 0;
  absl::Time full_until_ = absl::InfinitePast();
  bool is_stopped_ = false;
  std::condition_variable changed_;

  CancellationToken::Listener on_stop_;
  std::thread prober_;
  std::thread deliverer_;
};

}  // namespace wheelfarm
