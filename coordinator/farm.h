#pragma once

#include <string>

#include "common/spec/catalog.h"
#include "coordinator/cache/bazel_cache.h"
#include "coordinator/scheduler/dispatcher.h"
#include "coordinator/store/blob_store.h"
#include "coordinator/store/database.h"
#include "coordinator/store/log_store.h"
#include "coordinator/tokens.h"

namespace wheelfarm {

// The parts that the gRPC and HTTP sides serve from. All are thread-safe and outlive both servers.
struct Farm {
  const Catalog& catalog;
  const Tokens& tokens;
  Database& database;
  const BlobStore& blobs;
  LogStore& logs;
  const BazelCache& cache;
  Dispatcher& dispatcher;
  std::string public_url;
  int http_port;
};

}  // namespace wheelfarm
