#include "worker/relay/cache_client.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <chrono>

namespace wheelfarm {
namespace {

constexpr int kTries = 2;
constexpr int64_t kLeastBytesToHoldBack = 1 << 20;
constexpr int kPatiencesWhileFull = 6;

// Never jumps.
absl::Time Now() { return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch()); }

// Whether it may be different in a moment. A 500 is more often about one entry, or the server's disk.
bool IsOutage(int status) { return status == 0 || status == 408 || status == 429 || (status >= 502 && status <= 504); }
bool IsMiss(int status) { return status == 404 || status == 204; }
bool IsStored(int status) { return status == 200 || status == 201 || status == 202 || status == 204; }
bool IsFull(int status) { return status == 413 || status == 507; }

}  // namespace

CacheClient::CacheClient(CacheEndpoint endpoint, absl::Duration patience, const StopFlag& stop)
    : endpoint_(std::move(endpoint)),
      patience_(patience),
      health_(patience),
      on_stop_(stop, [this] { Stop(); }),
      prober_(&CacheClient::ProbeWhileAway, this) {}

CacheClient::~CacheClient() {
  Stop();
  prober_.join();
}

void CacheClient::Stop() {
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
  changed_.notify_all();
}

std::string CacheClient::UrlOf(const CacheKey& key, std::size_t salt) const {
  if (!key.is_result || endpoint_.salts.empty()) return endpoint_.url + key.Path();
  return endpoint_.url + CacheKey{true, Sha256Hex(absl::StrCat(endpoint_.salts[salt], "/", key.hash))}.Path();
}

std::optional<SpooledBody> CacheClient::Get(const CacheKey& key, const fs::path& spool) {
  const std::size_t places = key.is_result ? std::max<std::size_t>(1, endpoint_.salts.size()) : 1;
  for (std::size_t salt = 0; salt < places; ++salt) {
    SpooledBody body(key, spool);
    const int status = Call({.url = UrlOf(key, salt), .download = &body});
    if (status == 200 && body.Finish()) return body;
    if (status == 200 || IsMiss(status)) continue;
    was_ever_away_ = true;
    break;
  }
  return std::nullopt;
}

void CacheClient::Put(SpooledBody body) {
  if (!body.Finish()) return;
  std::unique_lock lock(mutex_);
  if (Now() < full_until_ && body.size_bytes() >= refused_bytes_) return;
  lock.unlock();
  const int status = Call({.url = UrlOf(body.key(), 0), .upload = &body});
  if (IsFull(status)) {
    was_ever_full_ = true;
    lock.lock();
    refused_bytes_ = std::max(kLeastBytesToHoldBack, body.size_bytes());
    full_until_ = Now() + kPatiencesWhileFull * patience_;
  } else if (!IsStored(status)) {
    was_ever_away_ = true;
  }
}

int CacheClient::Call(const CacheConnection::Call& call) {
  for (int tries = 0; tries < kTries && AwaitCache(); ++tries) {
    if (call.download != nullptr) call.download->Clear();
    const absl::Time start = Now();
    const int status = TryOnce(call);
    if (call.download != nullptr && call.download->is_lost()) return 404;  // No fault of the cache's.
    if (!IsOutage(status)) return status;
    const std::lock_guard lock(mutex_);
    health_.NoteFailedCall(start, Now());
    changed_.notify_all();
  }
  return 0;
}

bool CacheClient::AwaitCache() {
  std::unique_lock lock(mutex_);
  while (!is_stopped_ && health_.is_away() && Now() < health_.hold_until()) {
    changed_.wait_for(lock, absl::ToChronoNanoseconds(health_.hold_until() - Now()));
  }
  return !is_stopped_ && !health_.is_away();
}

int CacheClient::TryOnce(const CacheConnection::Call& call) {
  std::unique_lock lock(mutex_);
  std::unique_ptr<CacheConnection> connection;
  if (!idle_connections_.empty()) {
    connection = std::move(idle_connections_.back());
    idle_connections_.pop_back();
  }
  const absl::Duration grace = health_.grace();
  CallWatch watch(health_.CallTimeout(Now()), Now(), moved_bytes_);
  lock.unlock();

  if (connection == nullptr) connection = std::make_unique<CacheConnection>(endpoint_.authorization);
  int64_t counted_bytes = 0;
  const int status = connection->Perform(call, grace / 5, [&](int64_t own_bytes) {
    const absl::Time now = Now();
    watch.Look(now, own_bytes, moved_bytes_ += own_bytes - std::exchange(counted_bytes, own_bytes));
    const std::lock_guard look_lock(mutex_);
    const bool is_given_up = health_.is_away() && now >= health_.hold_until();
    return !is_stopped_ && !watch.IsStuck() && !(is_given_up && watch.IsStuck(grace));
  });

  lock.lock();
  if (!IsOutage(status) && watch.lag() > grace) health_.NoteSlowCall(watch.lag(), Now());
  idle_connections_.push_back(std::move(connection));
  return status;
}

void CacheClient::ProbeWhileAway() {
  const CacheConnection::Call probe{.url = UrlOf({true, std::string(64, '0')}, 0)};
  std::unique_lock lock(mutex_);
  while (!is_stopped_) {
    if (!health_.is_away()) {
      changed_.wait(lock);
    } else if (const absl::Duration pause = health_.next_probe() - Now(); pause > absl::ZeroDuration()) {
      changed_.wait_for(lock, absl::ToChronoNanoseconds(pause));
    } else {
      lock.unlock();
      const int status = TryOnce(probe);
      lock.lock();
      health_.NoteProbe(!IsOutage(status), Now());
      changed_.notify_all();
    }
  }
}

}  // namespace wheelfarm
