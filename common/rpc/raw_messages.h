// Converts messages to and from the bytes of a gRPC call, for servers that cannot trust their callers.
#pragma once

#include <absl/status/status.h>
#include <google/protobuf/message.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstddef>

namespace wheelfarm {

// Returns INVALID_ARGUMENT, before anything is parsed, if there are over `max_bytes`, or so many fields that the
// message would take many times that in memory.
absl::Status ParseWithin(std::size_t max_bytes, const grpc::ByteBuffer& bytes, google::protobuf::Message& message);

grpc::ByteBuffer BytesOf(const google::protobuf::Message& message);

// Makes a server refuse compressed messages. gRPC would inflate one without a bound, and check its size only then.
inline void RefuseCompression(grpc::ServerBuilder& builder) {
  for (const grpc_compression_algorithm algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP})
    builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
}

}  // namespace wheelfarm
