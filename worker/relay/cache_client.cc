#include "worker/relay/cache_client.h"

#include <absl/time/clock.h>
#include <curl/curl.h>
#include <unistd.h>

namespace wheelfarm {
namespace {

constexpr int kPatiencesBetweenTries = 6;

std::size_t WriteBody(char* bytes, std::size_t /*one*/, std::size_t count, void* file) {
  return WriteAll(*static_cast<const Fd*>(file), {bytes, count}).ok() ? count : 0;
}

std::size_t DropBody(char* /*bytes*/, std::size_t /*one*/, std::size_t count, void* /*file*/) { return count; }

std::size_t ReadBody(char* bytes, std::size_t /*one*/, std::size_t count, void* file) {
  const ssize_t size = read(static_cast<const Fd*>(file)->get(), bytes, count);
  return size < 0 ? CURL_READFUNC_ABORT : size;
}

int AbortIfStopped(void* stop, curl_off_t /*unused*/, curl_off_t /*unused*/, curl_off_t /*unused*/,
                   curl_off_t /*unused*/) {
  return static_cast<const StopFlag*>(stop)->raised() ? 1 : 0;
}

}  // namespace

CacheClient::CacheClient(std::string base_url, std::string token, absl::Duration patience, const StopFlag& stop)
    : base_url_(std::move(base_url)), token_(std::move(token)), patience_(patience), stop_(stop) {}

bool CacheClient::Get(const CacheKey& key, const Fd& file) { return Transfer(key, file, /*upload=*/false); }

bool CacheClient::Put(const CacheKey& key, const Fd& file) { return Transfer(key, file, /*upload=*/true); }

bool CacheClient::was_ever_away() {
  const std::lock_guard lock(mutex_);
  return was_ever_away_;
}

bool CacheClient::Transfer(const CacheKey& key, const Fd& file, bool upload) {
  absl::Time give_up = absl::Now();
  {
    const std::lock_guard lock(mutex_);
    if (give_up < next_try_) return false;
    if (next_try_ == absl::InfinitePast()) {
      give_up += patience_;
    } else {
      next_try_ = give_up + kPatiencesBetweenTries * patience_;  // This call alone finds out whether it is back.
    }
  }
  int status = TryOnce(key, file, upload);
  while (status == 0 && absl::Now() < give_up && !stop_.Wait(patience_ / 20)) status = TryOnce(key, file, upload);
  const std::lock_guard lock(mutex_);
  next_try_ = status == 0 ? absl::Now() + kPatiencesBetweenTries * patience_ : absl::InfinitePast();
  was_ever_away_ = was_ever_away_ || status == 0;
  return status == 200;
}

CacheClient::Handle CacheClient::TakeHandle() {
  const std::lock_guard lock(mutex_);
  if (idle_handles_.empty()) return {curl_easy_init(), curl_easy_cleanup};
  Handle handle = std::move(idle_handles_.back());
  idle_handles_.pop_back();
  return handle;
}

int CacheClient::TryOnce(const CacheKey& key, const Fd& file, bool upload) {
  Handle handle = TakeHandle();  // Each keeps its connection open.
  CURL* curl = handle.get();
  if (curl == nullptr || lseek(file.get(), 0, SEEK_SET) != 0 || (!upload && ftruncate(file.get(), 0) != 0)) return 0;
  const int64_t seconds = std::max<int64_t>(1, absl::ToInt64Seconds(patience_));
  curl_easy_setopt(curl, CURLOPT_URL, (base_url_ + key.Path()).c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, AbortIfStopped);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop_);
  curl_easy_setopt(curl, CURLOPT_UPLOAD, upload ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, FileSize(file).value_or(0));
  curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, 0L);
  curl_easy_setopt(curl, CURLOPT_READFUNCTION, ReadBody);
  curl_easy_setopt(curl, CURLOPT_READDATA, &file);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, upload ? DropBody : WriteBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &file);
  int64_t status = 0;
  if (curl_easy_perform(curl) == CURLE_OK) curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  const std::lock_guard lock(mutex_);
  idle_handles_.push_back(std::move(handle));
  return static_cast<int>(status);
}

}  // namespace wheelfarm
