#include "worker/attempt/attempt_client.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "common/base/status.h"

namespace wheelfarm {
namespace {

absl::Status RetryBriefly(const CancellationToken& stop, absl::FunctionRef<absl::Status()> call) {
  constexpr int kMaxTries = 5;
  absl::Status status = call();
  for (int tries = 1; absl::IsUnavailable(status) && tries < kMaxTries && !stop.Wait(absl::Seconds(2)); ++tries)
    status = call();
  return status;
}

}  // namespace

absl::StatusOr<std::vector<v1::StoredLayer>> AttemptClient::FindLayers(const std::vector<std::string>& keys) {
  v1::FindLayersRequest request;
  request.set_attempt_id(attempt_id_);
  request.mutable_keys()->Assign(keys.begin(), keys.end());
  absl::StatusOr<v1::FindLayersResponse> response;
  RETURN_IF_ERROR(RetryUntilStopped(stop_, [&] { return (response = client_.FindLayers(request, stop_)).status(); }));
  return std::vector(response->layers().begin(), response->layers().end());
}

absl::StatusOr<v1::LabTest> AttemptClient::GetLabTest() {
  v1::LabTestRequest request;
  request.set_attempt_id(attempt_id_);
  absl::StatusOr<v1::LabTest> test;
  RETURN_IF_ERROR(RetryUntilStopped(stop_, [&] { return (test = client_.GetLabTest(request, stop_)).status(); }));
  return test;
}

absl::Status AttemptClient::DownloadLayer(const std::string& sha256, const fs::path& path) {
  return RetryUntilStopped(stop_, [&] { return client_.DownloadLayer(attempt_id_, sha256, path, stop_); });
}

absl::Status AttemptClient::DownloadSource(const std::string& sha256, const fs::path& path) {
  return RetryUntilStopped(stop_, [&] { return client_.DownloadSource(attempt_id_, sha256, path, stop_); });
}

absl::Status AttemptClient::StoreLayers(const std::vector<LayerUpload>& uploads) {
  v1::KeepLayersRequest request;
  request.set_attempt_id(attempt_id_);
  for (const LayerUpload& upload : uploads) {
    *request.add_layers() = upload.layer;
    if (upload.file.empty()) continue;
    RETURN_IF_ERROR(RetryBriefly(stop_, [&] { return client_.UploadLayer(upload.file, stop_).status(); }));
  }
  return RetryBriefly(stop_, [&] { return client_.KeepLayers(request, stop_); });
}

absl::StatusOr<CacheEndpoint> AttemptClient::OpenCache(const std::string& fingerprint) {
  v1::OpenCacheRequest request;
  request.set_attempt_id(attempt_id_);
  request.set_toolchain_fingerprint(fingerprint);
  ASSIGN_OR_RETURN(const v1::OpenCacheResponse cache, client_.OpenCache(request, stop_));
  if (cache.namespaces().empty()) return absl::InternalError("the coordinator named no cache namespace");
  if (cache.has_external_url())
    return CacheEndpoint{
        cache.external_url(), cache.authorization(), {cache.namespaces().begin(), cache.namespaces().end()}};
  const Endpoint& coordinator = client_.endpoint();
  const HostPort address{coordinator.address.host, cache.http_port()};
  const char* scheme = coordinator.ca_pem.empty() ? "http://" : "https://";
  return CacheEndpoint{
      .url = absl::StrCat(scheme, address.ToString(), "/cache/", cache.namespaces(0)),
      .authorization = cache.authorization(),
      .ca_pem = coordinator.ca_pem,
      .helper_slots = cache.helper_slots(),
      .executor = {coordinator.address, std::string(absl::StripPrefix(cache.authorization(), "Bearer ")),
                   coordinator.ca_pem}};
}

absl::Status AttemptClient::StoreWheel(const fs::path& path, const std::string& glibc, const v1::BuildRecord& record) {
  absl::StatusOr<std::string> sha256;
  RETURN_IF_ERROR(RetryUntilStopped(stop_, [&] { return (sha256 = client_.UploadWheel(path, stop_)).status(); }));
  v1::KeepWheelRequest request;
  request.set_attempt_id(attempt_id_);
  request.set_sha256(*sha256);
  request.set_glibc(glibc);
  *request.mutable_build() = record;
  return RetryUntilStopped(stop_, [&] { return client_.KeepWheel(request, stop_); });
}

}  // namespace wheelfarm
