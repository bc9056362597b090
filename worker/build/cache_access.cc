#include "worker/build/cache_access.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "worker/relay/cache_relay.h"
#include "worker/toolchain/assemble.h"

namespace wheelfarm {
namespace {

// Long enough for the coordinator to restart.
constexpr absl::Duration kCachePatience = absl::Seconds(10);

absl::StatusOr<CacheEndpoint> AskForEndpoint(const AttemptContext& context, const std::string& fingerprint) {
  v1::OpenCacheRequest request;
  request.set_attempt_id(context.assignment.attempt_id());
  request.set_toolchain_fingerprint(fingerprint);
  v1::OpenCacheResponse cache;
  RETURN_IF_ERROR(Persevere(context.stop, [&] {
    ASSIGN_OR_RETURN(cache, context.link.OpenCache(request, context.stop));
    return absl::OkStatus();
  }));
  if (cache.namespaces().empty()) return absl::InternalError("the coordinator named no cache namespace");
  if (cache.has_external_url())
    return CacheEndpoint{
        cache.external_url(), cache.authorization(), {cache.namespaces().begin(), cache.namespaces().end()}};
  const HostPort address{context.link.address().host, cache.http_port()};
  return CacheEndpoint{
      absl::StrCat("http://", address.ToString(), "/cache/", cache.namespaces(0)), cache.authorization(), {}};
}

}  // namespace

CacheAccess::CacheAccess(const AttemptContext& context, const ProbedToolchain& toolchain, Fd listener)
    : context_(context), listener_(std::move(listener)), opened_(std::async(std::launch::async, [this, &toolchain] {
        absl::Status status = Open(toolchain);
        listener_.Close();
        return status;
      })) {}

CacheAccess::~CacheAccess() {
  if (!AwaitOpen().ok()) return;
  relay_.reset();
  if (client_->was_ever_away())
    context_.log.Note("the shared cache at " + url_ + " did not always answer, which cost time");
  if (client_->was_ever_full()) {
    context_.log.Note(
        "the shared cache is full, so some results were not stored; its limit is cache_mb in the coordinator's config");
  }
}

absl::Status CacheAccess::AwaitOpen() {
  opened_.wait();
  if (!note_.empty()) context_.log.Note(std::exchange(note_, ""));
  return opened_.get();
}

absl::Status CacheAccess::Open(const ProbedToolchain& toolchain) {
  ASSIGN_OR_RETURN(const std::string fingerprint, Fingerprint(context_, toolchain));
  ASSIGN_OR_RETURN(const CacheEndpoint endpoint, AskForEndpoint(context_, fingerprint));
  url_ = endpoint.url;
  note_ = "the toolchain's fingerprint is " + fingerprint;
  client_ = std::make_unique<CacheClient>(endpoint, kCachePatience, context_.stop);
  ASSIGN_OR_RETURN(relay_, StartCacheRelay(std::move(listener_), *client_, context_.directory));
  return absl::OkStatus();
}

}  // namespace wheelfarm
