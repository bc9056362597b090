// The jobs' changes, as server-sent events.
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "common/base/clock.h"
#include "common/base/json.h"
#include "coordinator/http/api.h"
#include "coordinator/http/fields.h"

namespace wheelfarm {
namespace {

// Proxies close a silent connection, and only a write shows that a client has gone.
constexpr absl::Duration kHeartbeat = absl::Seconds(5);

class EventStream : public HttpStream {
 public:
  EventStream(WebCall call, int64_t job_id) : call_(std::move(call)), events_(call_.farm.events), job_id_(job_id) {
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
  // 0 for all.
  const int64_t job_id_;
  // Of the last event that it has seen.
  int64_t number_ = -1;
  absl::Time last_write_ = absl::InfinitePast();
};

}  // namespace

absl::StatusOr<HttpResponse> ApiEvents(const WebCall& call) {
  ASSIGN_OR_RETURN(const int64_t job_id, NumberIn(call.fields, "job_id", 0));
  HttpResponse response;
  response.headers = {{"Content-Type", "text/event-stream"}, {"X-Accel-Buffering", "no"}};
  response.stream = std::make_unique<EventStream>(call, job_id);
  return response;
}

}  // namespace wheelfarm
