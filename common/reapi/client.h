// This header does not include gRPC's, which are slow to compile.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/net/address.h"
#include "common/reapi/blob_source.h"
#include "common/reapi/protocol.h"

namespace wheelfarm {

struct Connection;

// A client of the Remote Execution API, with a connection of its own. It tries each call once, and cancelling `stop`
// cancels the call. It is thread-safe.
class ReapiClient : public BlobSource {
 public:
  // A blob to upload. Its contents are `bytes`, unless `file` is set.
  struct Upload {
    bazel::Digest digest;
    std::string bytes;
    Fd file;
  };

  // What a server other than the coordinator may need.
  struct ServerOptions {
    std::string instance_name;
    // Every call carries these. Their names are in lower case.
    std::map<std::string, std::string> headers;
  };

  explicit ReapiClient(Endpoint endpoint, ServerOptions options = {});
  ~ReapiClient() override;

  absl::StatusOr<std::vector<bazel::Digest>> FindMissingBlobs(const std::vector<bazel::Digest>& digests,
                                                              absl::Duration timeout, const CancellationToken& stop);
  absl::Status ReadBlobs(const std::vector<bazel::Digest>& digests, Sink sink, const CancellationToken& stop) override;
  absl::Status WriteBlobs(const std::vector<Upload>& uploads, const CancellationToken& stop);

  // Waits for the action to end, and passes each operation that is not yet done to `on_update`.
  absl::StatusOr<bazel::ExecuteResponse> Execute(
      bazel::ExecuteRequest request, absl::FunctionRef<void(const std::string& name, ExecutionStage)> on_update,
      const CancellationToken& stop);
  absl::Status CancelOperation(const std::string& name, const CancellationToken& stop);

 private:
  class ServerCall;

  absl::Status ReadBatch(const bazel::BatchReadBlobsRequest& request, Sink sink, const CancellationToken& stop);
  absl::Status ReadStream(const bazel::Digest& digest, Sink sink, const CancellationToken& stop);
  absl::Status WriteBatch(const bazel::BatchUpdateBlobsRequest& request, const CancellationToken& stop);
  absl::Status WriteStream(const Upload& upload, const CancellationToken& stop);
  std::string ResourcePrefix() const { return instance_name_.empty() ? "" : instance_name_ + "/"; }

  const std::unique_ptr<const Connection> connection_;
  const std::string instance_name_;
  const std::map<std::string, std::string> headers_;
};

}  // namespace wheelfarm
