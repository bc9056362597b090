#include "tests/load/fake_worker.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <future>

#include "common/base/digest.h"
#include "common/rpc/client.h"
#include "wheelfarm/v1/workers.grpc.pb.h"

namespace wheelfarm::load {
namespace {

using Stub = v1::Workers::Stub;

// Of 12 kinds, each with a toolchain's worth of layers on its disk. Each has room for one job.
v1::Worker Describe(int number) {
  v1::Worker worker;
  worker.set_name(absl::StrCat("node", number));
  v1::Machine& machine = *worker.mutable_machine();
  machine.set_cores(16 << number % 3);
  machine.set_memory_mb(4096 * machine.cores() - 2000 - number % 100);
  machine.set_free_disk_mb(500'000 + number);
  for (const char* feature :
       {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx", "avx2", "fma", "f16c", "bmi", "bmi2"})
    machine.add_cpu_features(feature);
  for (int count = number / 3 % 4; count > 0; --count) {
    v1::Gpu& gpu = *machine.add_gpus();
    gpu.set_name("NVIDIA A40");
    gpu.set_capability("8.6");
    gpu.set_id("GPU-" + RandomHex(16));
  }
  v1::Toolchain& host = *worker.add_toolchains();
  host.set_name("host");
  host.set_python("3.11.2");
  host.set_gcc("12.2.0");
  host.set_glibc("2.36");
  for (const char* origin : {"download", "conda", "image"}) worker.add_origins(origin);
  while (worker.warm_size() < 40) worker.add_warm(RandomHex(6));
  return worker;
}

class FakeWorker {
 public:
  FakeWorker(const HostPort& address, const std::string& token, int number, const CancellationToken& stop)
      : connection_({address, token, "", RandomHex(16)}), stub_(connection_.channel), stop_(stop) {
    *request_.mutable_worker() = Describe(number);
    request_.set_run_id(RandomHex(8));
    request_.set_wait(true);
  }

  absl::Status Run(bool finishes, const std::function<void()>& on_job) {
    std::vector<std::future<void>> printers;
    for (v1::SyncResponse orders; Ask(&Stub::Sync, request_, &orders).ok();) {
      const std::vector<std::string> known(request_.attempt_ids().begin(), request_.attempt_ids().end());
      request_.clear_attempt_ids();
      request_.mutable_worker()->clear_shares();
      for (const v1::Assignment& assignment : orders.assignments()) {
        if (!absl::c_linear_search(known, assignment.attempt_id())) {
          on_job();
          RETURN_IF_ERROR(Begin(assignment, finishes));
          if (finishes) continue;
          printers.push_back(std::async(std::launch::async, [this, id = assignment.attempt_id()] { PrintLog(id); }));
        }
        request_.add_attempt_ids(assignment.attempt_id());
        *request_.mutable_worker()->add_shares() = assignment.share();
      }
    }
    return stop_.cancelled() ? absl::OkStatus() : last_;
  }

 private:
  // Through an outage.
  template <typename Request, typename Response>
  absl::Status Ask(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                   const Request& request, Response* response = nullptr) {
    absl::StatusOr<Response> reply;
    do {
      reply = Call(connection_, stop_).Unary(stub_, method, request);
    } while (absl::IsUnavailable(reply.status()) && !stop_.Wait(absl::Milliseconds(500)));
    if (reply.ok() && response != nullptr) *response = *reply;
    if constexpr (std::is_same_v<Request, v1::SyncRequest>) last_ = reply.status();
    return reply.status();
  }

  absl::Status Begin(const v1::Assignment& assignment, bool finishes) {
    RETURN_IF_ERROR(StoreLayers(assignment));
    if (finishes) {
      v1::FinishAttemptRequest report;
      report.set_attempt_id(assignment.attempt_id());
      report.set_state(v1::Attempt::SUCCEEDED);
      return Ask(&Stub::FinishAttempt, report);
    }
    v1::OpenCacheRequest request;
    request.set_attempt_id(assignment.attempt_id());
    request.set_toolchain_fingerprint("f");
    return Ask(&Stub::OpenCache, request);
  }

  // Those that the farm lacks, since the other jobs wait for them.
  absl::Status StoreLayers(const v1::Assignment& assignment) {
    for (const v1::Layer& layer : assignment.supply().layers()) {
      if (!known_layers_.insert(layer.key()).second) continue;
      v1::FindLayersRequest find;
      find.set_attempt_id(assignment.attempt_id());
      find.add_keys(layer.key());
      v1::FindLayersResponse found;
      RETURN_IF_ERROR(Ask(&Stub::FindLayers, find, &found));
      if (!found.layers().empty()) continue;
      ASSIGN_OR_RETURN(const TempFile file, TempFile::Create(SystemTempDirectory()));
      RETURN_IF_ERROR(WriteAll(file.fd(), layer.key()));
      v1::KeepLayersRequest keep;
      keep.set_attempt_id(assignment.attempt_id());
      v1::StoredLayer& stored = *keep.add_layers();
      stored.set_key(layer.key());
      stored.set_part(layer.part());
      Call call(connection_, stop_);
      ASSIGN_OR_RETURN(*stored.mutable_sha256(), call.SendFile(file.path(), [&](v1::Blob* blob) {
        return stub_.UploadLayer(call.context(), blob);
      }));
      RETURN_IF_ERROR(Ask(&Stub::KeepLayers, keep));
    }
    return absl::OkStatus();
  }

  void PrintLog(const std::string& attempt_id) {
    v1::AppendLogRequest request;
    request.set_attempt_id(attempt_id);
    request.set_data("[1,204 / 31,377] Compiling tensorflow/core/kernels/cwise_op_div.cc; 12s local\n");
    for (v1::AppendLogResponse response; Ask(&Stub::AppendLog, request, &response).ok();) {
      request.set_offset(response.size_bytes());
      stop_.Wait(absl::Milliseconds(std::max(200, response.pause_ms())));
    }
  }

  Connection connection_;
  Stub stub_;
  const CancellationToken& stop_;
  v1::SyncRequest request_;
  absl::Status last_;
  std::set<std::string> known_layers_;
};

}  // namespace

absl::Status RunStandInWorker(const HostPort& address, const std::string& token, int number, bool finishes,
                              const CancellationToken& stop, const std::function<void()>& on_job) {
  return FakeWorker(address, token, number, stop).Run(finishes, on_job);
}

}  // namespace wheelfarm::load
