// Pieces of a log, and searching it, so that no browser has to hold one whole.
#include <absl/strings/str_cat.h>

#include <limits>

#include "coordinator/api/queries.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/http/api.h"
#include "coordinator/http/fields.h"
#include "coordinator/storage/log_search.h"

namespace wheelfarm {
namespace {

struct OpenedLog {
  LogReader reader;
  // 0 if the job has had none.
  int attempt_number;
  bool has_ended;
};

absl::StatusOr<OpenedLog> OpenLog(const WebCall& call) {
  ASSIGN_OR_RETURN(const int64_t id, IdIn(call));
  ASSIGN_OR_RETURN(const v1::Job job, call.farm.scheduler.GetJob(id));
  RETURN_IF_ERROR(CheckMayReadCode(call.farm.database, call.caller, job));
  ASSIGN_OR_RETURN(const int64_t number, NumberIn(call.fields, "attempt", 0));
  RETURN_IF_ERROR(CheckAttemptNumber(job, number));
  if (job.attempts().empty()) return OpenedLog{LogReader::OfText(""), 0, job.has_end_time()};
  const v1::Attempt& attempt = job.attempts(number > 0 ? static_cast<int>(number) - 1 : job.attempts_size() - 1);
  ASSIGN_OR_RETURN(LogReader reader, call.farm.logs.Open(attempt.id()));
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

}  // namespace

absl::StatusOr<HttpResponse> ApiLog(const WebCall& call) {
  ASSIGN_OR_RETURN(int64_t offset, NumberIn(call.fields, "offset", 0));
  ASSIGN_OR_RETURN(const int64_t limit, NumberIn(call.fields, "limit", std::numeric_limits<int64_t>::max()));
  if (limit < 0) return absl::InvalidArgumentError("limit is negative; leave it out for all the rest");
  ASSIGN_OR_RETURN(OpenedLog log, OpenLog(call));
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

absl::StatusOr<HttpResponse> ApiLogSearch(const WebCall& call) {
  ASSIGN_OR_RETURN(const int64_t offset, NumberIn(call.fields, "offset", 0));
  ASSIGN_OR_RETURN(OpenedLog log, OpenLog(call));
  ASSIGN_OR_RETURN(const v1::LogMatches matches, SearchLog(log.reader, FieldValue(call.fields, "text"),
                                                           std::max<int64_t>(0, offset), call.caller.check_connected));
  return JsonResponse(matches);
}

absl::StatusOr<HttpResponse> ApiLogLine(const WebCall& call) {
  ASSIGN_OR_RETURN(const int64_t number, NumberIn(call.fields, "number", std::numeric_limits<int64_t>::max()));
  ASSIGN_OR_RETURN(const int64_t offset, NumberIn(call.fields, "offset", std::numeric_limits<int64_t>::max()));
  ASSIGN_OR_RETURN(OpenedLog log, OpenLog(call));
  ASSIGN_OR_RETURN(const v1::LogMatches::Line line, FindLine(log.reader, number, offset, call.caller.check_connected));
  return JsonResponse(line);
}

}  // namespace wheelfarm
