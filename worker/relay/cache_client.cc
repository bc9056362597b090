#include "worker/relay/cache_client.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <chrono>

namespace wheelfarm {
namespace {

constexpr int kTries = 2;
constexpr int64_t kMinBytesToHoldBack = 1 << 20;
constexpr int kPatiencesWhileFull = 6;
// Each follows an answered probe. An upload that breaks the link every time must not block those behind it.
constexpr int kTriesWhenHeld = 5;
constexpr int kRefusalsToGiveUp = 32;
// What a delivery counts for besides its bytes, since small ones take their time in round trips.
constexpr int64_t kBytesPerDelivery = 64 << 10;

// Never jumps.
absl::Time Now() { return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch()); }

// Whether it may be different in a moment. A 500 is more often about one entry, or the server's disk.
bool IsOutage(int status) { return status == 0 || status == 408 || status == 429 || (status >= 502 && status <= 504); }
bool IsMiss(int status) { return status == 404 || status == 204; }
bool IsStored(int status) { return status == 200 || status == 201 || status == 202 || status == 204; }
bool IsFull(int status) { return status == 413 || status == 507; }

}  // namespace

CacheClient::CacheClient(CacheEndpoint endpoint, absl::Duration patience, HeldUploads& held,
                         const CancellationToken& stop)
    : endpoint_(std::move(endpoint)),
      patience_(patience),
      held_(held),
      health_(patience),
      on_stop_(stop, [this] { Stop(); }),
      prober_(&CacheClient::ProbeWhileAway, this),
      deliverer_(&CacheClient::DeliverHeld, this) {}

CacheClient::~CacheClient() {
  Stop();
  prober_.join();
  deliverer_.join();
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
  if (!body.Finish() || IsTooLargeForNow(body)) return;
  if (!body.key().is_result || held_.counts().waiting == 0) {
    const int status = Call({.url = UrlOf(body.key(), 0), .upload = &body});
    NoteAnswer(status, body);
    if (!IsOutage(status)) return;
  }
  held_.Add(std::move(body));
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

bool CacheClient::IsTooLargeForNow(const SpooledBody& body) {
  const std::lock_guard lock(mutex_);
  return Now() < full_until_ && body.size_bytes() >= refused_bytes_;
}

bool CacheClient::NoteAnswer(int status, const SpooledBody& body) {
  if (IsFull(status)) {
    was_ever_full_ = true;
    const std::lock_guard lock(mutex_);
    refused_bytes_ = std::max(kMinBytesToHoldBack, body.size_bytes());
    full_until_ = Now() + kPatiencesWhileFull * patience_;
  } else if (!IsStored(status)) {
    was_ever_away_ = true;
  }
  return IsStored(status);
}

bool CacheClient::AwaitDelivery() {
  const auto progress = [&] { return moved_bytes_ + held_.counts().delivered * kBytesPerDelivery; };
  std::unique_lock lock(mutex_);
  refusals_ = 0;
  health_.ProbeAt(Now());
  changed_.notify_all();
  CallWatch watch(patience_ / 4, Now(), progress());
  while (held_.counts().waiting > 0) {
    if (is_stopped_ || watch.IsStuck() || refusals_ >= kRefusalsToGiveUp) return false;
    changed_.wait_for(lock, absl::ToChronoNanoseconds(health_.grace() / 10));
    const int64_t bytes = progress();
    watch.Look(Now(), bytes, bytes);
  }
  return true;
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

int CacheClient::TryOnce(const CacheConnection::Call& call, absl::Duration min_timeout) {
  std::unique_lock lock(mutex_);
  std::unique_ptr<CacheConnection> connection;
  if (!idle_connections_.empty()) {
    connection = std::move(idle_connections_.back());
    idle_connections_.pop_back();
  }
  const absl::Duration grace = health_.grace();
  CallWatch watch(std::max(min_timeout, health_.CallTimeout(Now())), Now(), moved_bytes_);
  lock.unlock();

  if (connection == nullptr) connection = std::make_unique<CacheConnection>(endpoint_.authorization, endpoint_.ca_pem);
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

void CacheClient::DeliverHeld() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return is_stopped_ || (!health_.is_away() && held_.counts().waiting > 0); });
    if (is_stopped_) return;
    lock.unlock();
    const bool is_settled = OfferOldest();
    lock.lock();
    changed_.notify_all();
    if (is_settled) continue;
    health_.NoteFailedCall(Now(), Now());  // No build waited for it, so it costs no patience.
    changed_.wait_for(lock, absl::ToChronoNanoseconds(health_.grace()), [this] { return is_stopped_; });
  }
}

bool CacheClient::OfferOldest() {
  const std::optional<HeldUploads::Upload> upload = held_.Oldest();
  if (!upload) return true;
  const SpooledBody& body = upload->body;
  bool is_stored = false;
  if (!IsTooLargeForNow(body)) {
    const int status = TryOnce({.url = UrlOf(body.key(), 0), .upload = &body}, patience_);
    if (IsOutage(status) && upload->tries < kTriesWhenHeld) return false;
    is_stored = NoteAnswer(status, body);
  }
  refusals_ = is_stored ? 0 : refusals_ + 1;
  held_.Remove(upload->number, is_stored);
  return true;
}

}  // namespace wheelfarm
