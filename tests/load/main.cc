// Puts load on a coordinator through its real protocol, for tests/bench/scale.py. Results are JSON, on one line.
//
// usage: wheelfarm-load ADDRESS MODE ARGUMENT...
//   submit FIRST COUNT SECONDS PREFLIGHT TOKEN...    a client for each token, until the count or the time is reached
//   workers COUNT FINISH TOKEN                       until SIGTERM; with FINISH 0 they keep their jobs, and print logs
//   dispatch FIRST COUNT TOKEN WORKER_TOKEN          the seconds from each submission to a worker having the job
//   read JOB COUNT                                   the seconds of each GetJob, and of each ListJobs
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include <atomic>
#include <future>
#include <iostream>
#include <thread>

#include "common/base/status.h"
#include "common/rpc/client.h"
#include "tests/load/fake_worker.h"
#include "wheelfarm/v1/farm.grpc.pb.h"

namespace wheelfarm::load {
namespace {

using FarmStub = v1::Farm::Stub;
using Words = std::vector<std::string>;

class User {
 public:
  User(const HostPort& address, const std::string& token, const CancellationToken& stop)
      : connection_({address, token}), stub_(connection_.channel), stop_(stop) {}

  // A different spec for each number, of 192 kinds.
  absl::Status Submit(int number, bool preflight) {
    constexpr std::array kReleases = {"2.12", "2.13", "2.14", "2.15", "2.16", "2.17", "2.18", "2.19"};
    constexpr std::array kPythons = {"3.9", "3.10", "3.11"};
    constexpr std::array kIsas = {"none", "sse3", "sse4.1", "sse4.2"};
    v1::SubmitRequest request;
    request.set_preflight(preflight);
    v1::Request& asked = *request.mutable_request();
    asked.set_tf(kReleases.at(number % 8));
    asked.set_python(kPythons.at(number / 8 % 3));
    asked.set_isa(kIsas.at(number / 24 % 4));
    asked.set_caps(number / 96 % 2 == 0 ? "" : "7.5,8.6");
    asked.add_bazel_flag(absl::StrCat("--define=n=", number));
    ASSIGN_OR_RETURN(const v1::SubmitResponse response, Ask(&FarmStub::Submit, request));
    return response.outcome() == v1::SubmitResponse::CREATED ? absl::OkStatus()
                                                             : absl::InternalError("no job was made");
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Ask(grpc::Status (FarmStub::*method)(grpc::ClientContext*, const Request&, Response*),
                               const Request& request) {
    return Call(connection_, stop_).Unary(stub_, method, request);
  }

 private:
  Connection connection_;
  FarmStub stub_;
  const CancellationToken& stop_;
};

double SecondsSince(absl::Time start) { return absl::ToDoubleSeconds(absl::Now() - start); }

absl::Status Submit(const HostPort& address, const Words& words, const CancellationToken& stop) {
  const int first = std::stoi(words.at(0));
  const int end = first + std::stoi(words.at(1));
  const absl::Time start = absl::Now();
  std::atomic<int> next = first;
  std::atomic<int> acknowledged = 0;
  const auto submit_all = [&](const std::string& token) {
    User user(address, token, stop);
    for (int number = next++; number < end && SecondsSince(start) < std::stod(words.at(2)); number = next++) {
      RETURN_IF_ERROR(user.Submit(number, words.at(3) == "1"));
      ++acknowledged;
    }
    return absl::OkStatus();
  };
  std::vector<std::future<absl::Status>> clients;
  for (std::size_t index = 4; index < words.size(); ++index)
    clients.push_back(std::async(std::launch::async, submit_all, words[index]));
  absl::Status status;
  for (std::future<absl::Status>& client : clients) status.Update(client.get());
  std::cout << R"({"acknowledged": )" << acknowledged << R"(, "seconds": )" << SecondsSince(start) << "}\n";
  return status;
}

absl::Status Work(const HostPort& address, const Words& words, const CancellationToken& stop) {
  const int count = std::stoi(words.at(0));
  const bool finishes = words.at(1) == "1";
  std::vector<std::future<absl::Status>> workers(count);
  for (int number = 0; number < count; ++number) {
    workers[number] = std::async(std::launch::async, [&, number] {
      return RunStandInWorker(address, words.at(2), number, finishes, stop, [] {});
    });
  }
  absl::Status status;
  for (std::future<absl::Status>& worker : workers) status.Update(worker.get());
  return status;
}

absl::Status Dispatch(const HostPort& address, const Words& words, CancellationToken& stop) {
  std::atomic<int64_t> arrival_ns = 0;
  std::future<absl::Status> worker = std::async(std::launch::async, [&] {
    return RunStandInWorker(address, words.at(3), 0, /*finishes=*/true, stop,
                            [&] { arrival_ns = absl::GetCurrentTimeNanos(); });
  });
  User user(address, words.at(2), stop);
  std::vector<double> seconds;
  absl::Status status;
  for (int index = 0; index < std::stoi(words.at(1)) && status.ok(); ++index) {
    absl::SleepFor(absl::Milliseconds(100));  // As between Buildbot's builds.
    const int64_t start_ns = absl::GetCurrentTimeNanos();
    status = user.Submit(std::stoi(words.at(0)) + index, /*preflight=*/true);
    while (status.ok() && arrival_ns < start_ns) {
      if (worker.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready)
        status = absl::InternalError("the worker has ended");
    }
    seconds.push_back(absl::ToDoubleSeconds(absl::Nanoseconds(arrival_ns - start_ns)));
  }
  absl::SleepFor(absl::Milliseconds(100));
  stop.Cancel();
  RETURN_IF_ERROR(worker.get());
  std::cout << "[" << absl::StrJoin(seconds, ", ") << "]\n";
  return status;
}

absl::Status Read(const HostPort& address, const Words& words, const CancellationToken& stop) {
  User user(address, "", stop);
  v1::JobRequest job;
  job.set_job_id(std::stoi(words.at(0)));
  v1::ListJobsRequest page;
  page.set_page_size(50);
  std::vector<double> statuses;
  std::vector<double> lists;
  for (int index = 0; index < std::stoi(words.at(1)); ++index) {
    absl::Time start = absl::Now();
    RETURN_IF_ERROR(user.Ask(&FarmStub::GetJob, job).status());
    statuses.push_back(SecondsSince(start));
    start = absl::Now();
    RETURN_IF_ERROR(user.Ask(&FarmStub::ListJobs, page).status());
    lists.push_back(SecondsSince(start));
  }
  std::cout << R"({"status": [)" << absl::StrJoin(statuses, ", ") << R"(], "list": [)" << absl::StrJoin(lists, ", ")
            << "]}\n";
  return absl::OkStatus();
}

absl::Status Run(const Words& words, CancellationToken& stop) {
  if (words.size() < 4) return absl::InvalidArgumentError("too few arguments; see tests/load/main.cc");
  ASSIGN_OR_RETURN(const HostPort address, HostPort::Parse(words[0]));
  const Words rest(words.begin() + 2, words.end());
  if (words[1] == "submit") return Submit(address, rest, stop);
  if (words[1] == "workers") return Work(address, rest, stop);
  if (words[1] == "dispatch") return Dispatch(address, rest, stop);
  if (words[1] == "read") return Read(address, rest, stop);
  return absl::InvalidArgumentError("no such mode; see tests/load/main.cc");
}

}  // namespace
}  // namespace wheelfarm::load

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): a bad argument may as well end it.
  wheelfarm::CancellationToken& stop = wheelfarm::CancelOnSignals();
  return wheelfarm::ReportOutcome("wheelfarm-load", wheelfarm::load::Run({argv + 1, argv + argc}, stop));
}
