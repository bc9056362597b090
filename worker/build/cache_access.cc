#include "worker/build/cache_access.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "worker/relay/cache_relay.h"
#include "worker/toolchain/assemble.h"

namespace wheelfarm {
namespace {

// Long enough for the coordinator to restart.
constexpr absl::Duration kCachePatience = absl::Seconds(10);
// A restart of the coordinator may spoil one round of delivery and be over before it is asked.
constexpr int kDeliveryRounds = 2;

absl::StatusOr<CacheEndpoint> AskForEndpoint(const AttemptContext& context, const v1::OpenCacheRequest& request) {
  v1::OpenCacheResponse cache;
  RETURN_IF_ERROR(Persevere(context.stop, [&] {
    ASSIGN_OR_RETURN(cache, context.link.OpenCache(request, context.stop));
    return absl::OkStatus();
  }));
  if (cache.namespaces().empty()) return absl::InternalError("the coordinator named no cache namespace");
  if (cache.has_external_url())
    return CacheEndpoint{
        cache.external_url(), cache.authorization(), {cache.namespaces().begin(), cache.namespaces().end()}};
  const Endpoint& coordinator = context.link.endpoint();
  const HostPort address{coordinator.address.host, cache.http_port()};
  const char* scheme = coordinator.ca_pem.empty() ? "http://" : "https://";
  return CacheEndpoint{absl::StrCat(scheme, address.ToString(), "/cache/", cache.namespaces(0)),
                       cache.authorization(),
                       {},
                       coordinator.ca_pem};
}

}  // namespace

CacheAccess::~CacheAccess() {
  if (client_ == nullptr) return;
  DeliverHeld();
  if (client_->was_ever_away())
    context_.log.Note("the shared cache at " + url_ + " did not always answer, which cost time");
  if (client_->was_ever_full()) {
    context_.log.Note(
        "the shared cache is full, so some results were not stored; its limit is cache_mb in the coordinator's config, "
        "or the room on its disk");
  }
  client_.reset();
  const auto [waiting, delivered, dropped] = held_->counts();
  if (const int64_t all = waiting + delivered + dropped; all > 0) {
    context_.log.Note(absl::StrCat("uploads held for the shared cache: ", all, ", of which ", delivered,
                                   " were delivered and ", all - delivered, " dropped"));
  }
}

// A cache that fails while the coordinator answers is down by itself. Otherwise it may be the link, or a restart.
void CacheAccess::DeliverHeld() {
  const int64_t waiting = held_->counts().waiting;
  if (waiting == 0 || context_.stop.cancelled()) return;
  context_.log.Note(absl::StrCat("uploads still to deliver to the shared cache: ", waiting));
  int rounds = 0;
  int64_t delivered = held_->counts().delivered;
  do {
    if (const int64_t so_far = held_->counts().delivered; std::exchange(delivered, so_far) != so_far) rounds = 0;
    const absl::Status asked = Persevere(context_.stop, [&] {
      absl::Status status = context_.link.OpenCache(request_, context_.stop).status();
      if (absl::IsUnavailable(status)) rounds = 0;
      return status;
    });
    if (!asked.ok()) return;
  } while (++rounds <= kDeliveryRounds && !client_->AwaitDelivery());
}

void CacheAccess::StartRelay(const ProbedToolchain& toolchain, Fd listener) {
  listener_ = std::move(listener);
  opened_ = std::async(std::launch::async, [this, &toolchain] {
    absl::Status status = Open(toolchain);
    listener_.Close();
    return status;
  });
}

void CacheAccess::CloseRelay() {
  AwaitOpen().IgnoreError();
  relay_.reset();
}

absl::Status CacheAccess::AwaitOpen() {
  opened_.wait();
  if (!note_.empty()) context_.log.Note(std::exchange(note_, ""));
  return opened_.get();
}

absl::Status CacheAccess::Open(const ProbedToolchain& toolchain) {
  ASSIGN_OR_RETURN(const std::string fingerprint, Fingerprint(context_, toolchain));
  request_.set_attempt_id(context_.assignment.attempt_id());
  request_.set_toolchain_fingerprint(fingerprint);
  ASSIGN_OR_RETURN(const CacheEndpoint endpoint, AskForEndpoint(context_, request_));
  url_ = endpoint.url;
  note_ = "the toolchain's fingerprint is " + fingerprint;
  // Beside the sandbox's directory, so that it does not count against the build's disk limit.
  held_ = std::make_unique<HeldUploads>(context_.directory / "held-uploads",
                                        HeldUploads::Limits::ForDiskOf(context_.directory));
  client_ = std::make_unique<CacheClient>(endpoint, kCachePatience, *held_, context_.stop);
  ASSIGN_OR_RETURN(relay_, StartCacheRelay(std::move(listener_), *client_, context_.directory));
  return absl::OkStatus();
}

}  // namespace wheelfarm
