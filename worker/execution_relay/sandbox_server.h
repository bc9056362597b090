// A gRPC server for a client that cannot be trusted, on a socket that is already listening. This header does not
// include gRPC's, which are slow to compile.
#pragma once

#include <absl/status/statusor.h>
#include <google/protobuf/message.h>

#include <functional>
#include <memory>
#include <string>

#include "common/base/files.h"

namespace wheelfarm {

// One call, of any method. Its methods block. It is not thread-safe.
class SandboxCall {
 public:
  virtual ~SandboxCall() = default;

  virtual const std::string& path() const = 0;

  // Returns false at the end of the caller's messages.
  virtual absl::StatusOr<bool> Receive(google::protobuf::Message& message) = 0;
  virtual absl::Status Send(const google::protobuf::Message& message) = 0;

  // Says that the call will now wait for a long time. RESOURCE_EXHAUSTED: too many calls are waiting.
  virtual absl::Status BeginWaiting() = 0;

  // Ends the call before its handler has returned.
  virtual void Finish(const absl::Status& status) = 0;
};

// Gives each call a thread. Bazel starts thousands of uploads at once and takes a refusal for an outage, so the calls
// over the limit wait unread instead. Destroying the server cancels the calls, and waits for their handlers.
class SandboxServer {
 public:
  using Handler = std::function<absl::Status(SandboxCall&)>;

  // `tick` is called several times a second.
  static absl::StatusOr<std::unique_ptr<SandboxServer>> Start(Fd listener, int max_waiting_calls, Handler handler,
                                                              std::function<void()> tick);

  virtual ~SandboxServer() = default;
};

}  // namespace wheelfarm
