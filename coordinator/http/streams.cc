// The handlers whose responses are streams: logs and events.
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <limits>

#include "common/base/clock.h"
#include "common/base/json.h"
#include "coordinator/api/queries.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/http/fields.h"
#include "coordinator/http/json_api.h"
#include "coordinator/storage/log_search.h"

namespace wheelfarm {
namespace {

struct OpenedLog {
  LogReader reader;
  // It is 0 if the job has had no attempt.
  int attempt_number;
  bool has_ended;
};

absl::StatusOr<OpenedLog> OpenLog(const LogApi& api, const WebCall& call) {
  ASSIGN_OR_RETURN(const int64_t id, IdFromPath(call));
  ASSIGN_OR_RETURN(const v1::Job job, api.queue.GetJob(id));
  RETURN_IF_ERROR(CheckMayReadCode(api.database, call.caller, job));
  ASSIGN_OR_RETURN(const int64_t number, IntegerField(call.fields, "attempt", 0));
  RETURN_IF_ERROR(CheckAttemptNumber(job, number));
  if (job.attempts().empty()) return OpenedLog{LogReader::OfText(""), 0, job.has_end_time()};
  const v1::Attempt& attempt = job.attempts(number > 0 ? static_cast<int>(number) - 1 : job.attempts_size() - 1);
  ASSIGN_OR_RETURN(LogReader reader, api.logs.Open(attempt.id()));
  return OpenedLog{std::move(reader), attempt.number(), attempt.has_end_time()};
}

class LogStream : public HttpStream {
 public:
  LogStream(WebCall call, LogReader reader, int64_t bytes)
      : call_(std::move(call)), reader_(std::move(reader)), bytes_left_(bytes) {}

  absl::StatusOr<std::string> Next(bool may_wait) override {
    if (!may_wait) return absl::UnavailableError("it reads the disk");
    RETURN_IF_ERROR(call_.caller.check_connected());
    ASSIGN_OR_RETURN(std::string piece, bytes_left_ > 0 ? reader_.Next() : std::string());
    if (piece.empty()) return absl::OutOfRangeError("the end");
    piece.resize(std::min(std::ssize(piece), bytes_left_));
    bytes_left_ -= std::ssize(piece);
    return piece;
  }

 private:
  const WebCall call_;
  LogReader reader_;
  int64_t bytes_left_;
};

// Proxies close a silent connection, and only a write shows that a client has gone.
constexpr absl::Duration kHeartbeat = absl::Seconds(5);

class EventStream : public HttpStream {
 public:
  EventStream(WebCall call, const JobEvents& events, int64_t job_id)
      : call_(std::move(call)), events_(events), job_id_(job_id) {
    absl::string_view last = call_.request.last_event_id;
    if (!absl::ConsumePrefix(&last, events_.run_id() + "-") || !absl::SimpleAtoi(last, &number_)) number_ = -1;
  }

  absl::StatusOr<std::string> Next(bool /*may_wait*/) override {
    if (!call_.caller.check_connected().ok()) return absl::OutOfRangeError("the end");
    std::string text;
    while (text.empty()) {
      const std::optional<std::vector<v1::JobEvent>> events = events_.After(number_);
      if (!events) {
        number_ = events_.last_number();
        text = Frame("reset", "{}\n");
      } else if (events->empty()) {
        if (SteadyNow() - last_write_ < kHeartbeat) return text;
        text = ":\n\n";
      } else {
        for (const v1::JobEvent& event : *events) {
          ++number_;
          if (job_id_ == 0 || event.job_id() == job_id_) text += Frame("job", Json(event, /*indented=*/false));
        }
      }
    }
    last_write_ = SteadyNow();
    return text;
  }

 private:
  std::string Frame(const char* type, const std::string& line) const {
    return absl::StrCat("id: ", events_.run_id(), "-", number_, "\nevent: ", type, "\ndata: ", line, "\n");
  }

  const WebCall call_;
  const JobEvents& events_;
  // It is 0 to stream the events of all jobs.
  const int64_t job_id_;
  // The number of the last event that the stream has seen.
  int64_t number_ = -1;
  absl::Time last_write_ = absl::InfinitePast();
};

}  // namespace

absl::StatusOr<HttpResponse> LogApi::Read(const WebCall& call) const {
  ASSIGN_OR_RETURN(int64_t offset, IntegerField(call.fields, "offset", 0));
  ASSIGN_OR_RETURN(const int64_t limit, IntegerField(call.fields, "limit", std::numeric_limits<int64_t>::max()));
  if (limit < 0) return absl::InvalidArgumentError("limit is negative; leave it out for all the rest");
  ASSIGN_OR_RETURN(OpenedLog log, OpenLog(*this, call));
  offset = std::clamp<int64_t>(offset < 0 ? log.reader.size() + offset : offset, 0, log.reader.size());
  RETURN_IF_ERROR(log.reader.SkipTo(offset, call.caller.check_connected));
  HttpResponse response = HttpResponse::Text(200, "");
  response.headers.insert({{"Wheelfarm-Attempt", absl::StrCat(log.attempt_number)},
                           {"Wheelfarm-Log-Offset", absl::StrCat(offset)},
                           {"Wheelfarm-Log-Size", absl::StrCat(log.reader.size())},
                           {"Wheelfarm-Log-Ended", log.has_ended ? "true" : "false"}});
  response.stream = std::make_unique<LogStream>(call, std::move(log.reader), limit);
  return response;
}

absl::StatusOr<HttpResponse> LogApi::Search(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t offset, IntegerField(call.fields, "offset", 0));
  ASSIGN_OR_RETURN(OpenedLog log, OpenLog(*this, call));
  ASSIGN_OR_RETURN(const v1::LogMatches matches, SearchLog(log.reader, FieldValue(call.fields, "text"),
                                                           std::max<int64_t>(0, offset), call.caller.check_connected));
  return JsonResponse(matches);
}

absl::StatusOr<HttpResponse> LogApi::Line(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t number, IntegerField(call.fields, "number", std::numeric_limits<int64_t>::max()));
  ASSIGN_OR_RETURN(const int64_t offset, IntegerField(call.fields, "offset", std::numeric_limits<int64_t>::max()));
  ASSIGN_OR_RETURN(OpenedLog log, OpenLog(*this, call));
  ASSIGN_OR_RETURN(const v1::LogMatches::Line line, FindLine(log.reader, number, offset, call.caller.check_connected));
  return JsonResponse(line);
}

absl::StatusOr<HttpResponse> EventApi::Stream(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t job_id, IntegerField(call.fields, "job_id", 0));
  HttpResponse response;
  response.headers = {{"Content-Type", "text/event-stream"}, {"X-Accel-Buffering", "no"}};
  response.stream = std::make_unique<EventStream>(call, events, job_id);
  return response;
}

}  // namespace wheelfarm
