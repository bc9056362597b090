#include "worker/cache_relay/cache_client.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <chrono>

namespace wheelfarm {
namespace {

constexpr int kMaxCallTries = 2;
constexpr int64_t kMinBytesToWithhold = 1 << 20;
constexpr int kFullPauseFactor = 6;
// Each try follows a successful probe. An upload that always breaks the connection must not block those behind it.
constexpr int kMaxSpooledTries = 5;
constexpr int kMaxRefusals = 32;
constexpr int64_t kMaxErrorBodyBytes = 1 << 20;
// Each delivery counts as this many extra bytes of progress, since small ones spend their time in round trips.
constexpr int64_t kBytesPerDelivery = 64 << 10;

// This clock never jumps.
absl::Time Now() { return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch()); }

// Returns whether the status may change in a moment. A 500 is more often about one entry, or the server's disk.
bool IsOutage(int status) { return status == 0 || status == 408 || status == 429 || (status >= 502 && status <= 504); }
bool IsMiss(int status) { return status == 404 || status == 204; }
bool IsStored(int status) { return status == 200 || status == 201 || status == 202 || status == 204; }
bool IsFull(int status) { return status == 413 || status == 507; }

}  // namespace

CacheClient::CacheClient(CacheEndpoint endpoint, absl::Duration max_wait, UploadSpool& spool,
                         const CancellationToken& stop)
    : endpoint_(std::move(endpoint)),
      max_wait_(max_wait),
      spool_(spool),
      health_(max_wait),
      on_stop_(stop, [this] { Stop(); }),
      prober_(&CacheClient::ProbeLoop, this),
      deliverer_(&CacheClient::DeliveryLoop, this) {}

CacheClient::~CacheClient() {
  Stop();
  prober_.join();
  deliverer_.join();
}

void CacheClient::Stop() {
  const MutexLock lock(mutex_);
  is_stopped_ = true;
  changed_.NotifyAll();
}

std::string CacheClient::UrlOf(const CacheKey& key, std::size_t salt) const {
  if (!key.is_result || endpoint_.salts.empty()) return endpoint_.url + key.Path();
  return endpoint_.url + CacheKey{true, Sha256Hex(absl::StrCat(endpoint_.salts[salt], "/", key.hash))}.Path();
}

std::optional<SpooledBody> CacheClient::Get(const CacheKey& key, const fs::path& temp_directory) {
  const std::size_t places = key.is_result ? std::max<std::size_t>(1, endpoint_.salts.size()) : 1;
  for (std::size_t salt = 0; salt < places; ++salt) {
    SpooledBody body(key, temp_directory);
    const int status = CallWithRetry({.url = UrlOf(key, salt), .download = &body});
    if (status == 200 && body.Finish()) return body;
    if (status == 200 || IsMiss(status)) continue;
    was_ever_down_ = true;
    break;
  }
  return std::nullopt;
}

void CacheClient::Put(SpooledBody body) {
  if (!body.Finish() || IsTooLargeForNow(body)) return;
  if (!body.key().is_result || spool_.counts().waiting == 0) {
    const int status = CallWithRetry({.url = UrlOf(body.key(), 0), .upload = &body});
    RecordPutStatus(status, body);
    if (!IsOutage(status)) return;
  }
  spool_.Add(std::move(body));
  const MutexLock lock(mutex_);
  changed_.NotifyAll();
}

bool CacheClient::IsTooLargeForNow(const SpooledBody& body) {
  const MutexLock lock(mutex_);
  return Now() < full_until_ && body.size_bytes() >= refused_bytes_;
}

bool CacheClient::RecordPutStatus(int status, const SpooledBody& body) {
  if (IsFull(status)) {
    was_ever_full_ = true;
    const MutexLock lock(mutex_);
    refused_bytes_ = std::max(kMinBytesToWithhold, body.size_bytes());
    full_until_ = Now() + kFullPauseFactor * max_wait_;
  } else if (!IsStored(status)) {
    was_ever_down_ = true;
  }
  return IsStored(status);
}

bool CacheClient::AwaitDelivery() {
  const auto progress = [&] { return moved_bytes_ + spool_.counts().delivered * kBytesPerDelivery; };
  const auto is_delivered = [&] { return spool_.counts().waiting == 0; };
  const MutexLock lock(mutex_);
  refusals_ = 0;
  health_.ProbeAt(Now());
  changed_.NotifyAll();
  StallDetector detector(max_wait_ / 4, Now(), progress());
  while (!is_delivered()) {
    if (is_stopped_ || detector.IsStalled() || refusals_ >= kMaxRefusals) return false;
    changed_.Wait(
        mutex_,
        [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          return is_stopped_ || is_delivered() || refusals_ >= kMaxRefusals;
        },
        health_.grace() / 10);
    const int64_t bytes = progress();
    detector.Update(Now(), bytes, bytes);
  }
  return true;
}

int CacheClient::CallWithRetry(const Transfer& transfer) {
  for (int tries = 0; tries < kMaxCallTries && AwaitCacheUp(); ++tries) {
    if (transfer.download != nullptr) transfer.download->Clear();
    const absl::Time start = Now();
    const int status = CallOnce(transfer);
    if (transfer.download != nullptr && transfer.download->has_failed()) return 404;  // The cache is not at fault.
    if (!IsOutage(status)) return status;
    const MutexLock lock(mutex_);
    health_.RecordFailedCall(start, Now());
    changed_.NotifyAll();
  }
  return 0;
}

bool CacheClient::AwaitCacheUp() {
  const auto is_decided = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return is_stopped_ || !health_.is_down(); };
  const MutexLock lock(mutex_);
  while (!is_decided() && Now() < health_.wait_until()) changed_.Wait(mutex_, is_decided, health_.wait_until() - Now());
  return !is_stopped_ && !health_.is_down();
}

std::unique_ptr<HttpClient> CacheClient::TakeConnection() {
  if (const MutexLock lock(mutex_); !idle_connections_.empty()) {
    std::unique_ptr<HttpClient> connection = std::move(idle_connections_.back());
    idle_connections_.pop_back();
    return connection;
  }
  HttpClient::Options options{.ca_pem = endpoint_.ca_pem, .proxy = ""};
  if (!endpoint_.authorization.empty()) options.headers = {"Authorization: " + endpoint_.authorization};
  return std::make_unique<HttpClient>(options);
}

int CacheClient::Perform(HttpClient& connection, const Transfer& transfer, HttpClient::Request request) {
  request.url = transfer.url;
  request.method = transfer.download != nullptr ? HttpClient::Method::kGet : HttpClient::Method::kHead;
  if (transfer.upload != nullptr) {
    request.method = HttpClient::Method::kPut;
    request.body_bytes = transfer.upload->size_bytes();
    request.read_body = std::bind_front(&SpooledBody::ReadAt, transfer.upload);
  }
  int64_t ignored_bytes = 0;
  request.on_data = [&](int status, absl::string_view bytes) {
    if (transfer.download != nullptr && status == 200) return transfer.download->Append(bytes);
    ignored_bytes += std::ssize(bytes);
    return ignored_bytes <= kMaxErrorBodyBytes;
  };
  const HttpClient::Response response = connection.Perform(request);
  // A server that refuses an upload may close the connection before the upload ends.
  const bool was_refused = response.status >= 400 && response.code != CURLE_ABORTED_BY_CALLBACK;
  return response.code == CURLE_OK || was_refused ? response.status : 0;
}

int CacheClient::CallOnce(const Transfer& transfer, absl::Duration min_timeout) {
  std::unique_ptr<HttpClient> connection = TakeConnection();
  mutex_.Lock();
  const absl::Duration grace = health_.grace();
  StallDetector detector(std::max(min_timeout, health_.CallTimeout(Now())), Now(), moved_bytes_);
  mutex_.Unlock();

  int64_t counted_bytes = 0;
  const auto keep_going = [&](int64_t own_bytes) {
    const absl::Time now = Now();
    detector.Update(now, own_bytes, moved_bytes_ += own_bytes - std::exchange(counted_bytes, own_bytes));
    const MutexLock lock(mutex_);
    const bool is_given_up = health_.is_down() && now >= health_.wait_until();
    return !is_stopped_ && !detector.IsStalled() && !(is_given_up && detector.IsStalled(grace));
  };
  const int status = Perform(*connection, transfer, {.keep_going = keep_going, .poll_interval = grace / 5});

  const MutexLock lock(mutex_);
  if (!IsOutage(status) && detector.lag() > grace) health_.RecordSlowCall(detector.lag(), Now());
  idle_connections_.push_back(std::move(connection));
  return status;
}

bool CacheClient::AwaitProbeTime() {
  const auto next_probe = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return health_.is_down() ? health_.next_probe() : absl::InfiniteFuture();
  };
  const MutexLock lock(mutex_);
  for (absl::Time due = next_probe(); !is_stopped_ && Now() < due; due = next_probe()) {
    changed_.Wait(
        mutex_, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return is_stopped_ || next_probe() != due; },
        due - Now());
  }
  return !is_stopped_;
}

void CacheClient::ProbeLoop() {
  const Transfer probe{.url = UrlOf({true, std::string(64, '0')}, 0)};
  while (AwaitProbeTime()) {
    const int status = CallOnce(probe);
    const MutexLock lock(mutex_);
    health_.RecordProbe(!IsOutage(status), Now());
    changed_.NotifyAll();
  }
}

bool CacheClient::AwaitDeliverable() {
  const MutexLock lock(mutex_);
  changed_.Wait(mutex_, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return is_stopped_ || (!health_.is_down() && spool_.counts().waiting > 0);
  });
  return !is_stopped_;
}

void CacheClient::DeliveryLoop() {
  while (AwaitDeliverable()) {
    const bool is_settled = DeliverOldest();
    const MutexLock lock(mutex_);
    if (!is_settled) health_.RecordFailedCall(Now(), Now());  // No build waited for it, so the budget is not charged.
    changed_.NotifyAll();
    if (!is_settled)
      changed_.Wait(
          mutex_, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return is_stopped_; }, health_.grace());
  }
}

bool CacheClient::DeliverOldest() {
  const std::optional<UploadSpool::Upload> upload = spool_.Oldest();
  if (!upload) return true;
  const SpooledBody& body = upload->body;
  bool is_stored = false;
  if (!IsTooLargeForNow(body)) {
    const int status = CallOnce({.url = UrlOf(body.key(), 0), .upload = &body}, max_wait_);
    if (IsOutage(status) && upload->tries < kMaxSpooledTries) return false;
    is_stored = RecordPutStatus(status, body);
  }
  refusals_ = is_stored ? 0 : refusals_ + 1;
  spool_.Remove(upload->number, is_stored);
  return true;
}

}  // namespace wheelfarm
